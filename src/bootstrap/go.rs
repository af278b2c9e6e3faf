//! Go modules.

use super::Survey;

pub fn detect(survey: &mut Survey) {
    const MANIFEST: &str = "go.mod";
    if !survey.has(MANIFEST) {
        return;
    }
    // Only -v names each test, which the census needs.
    survey.add("test", "go test", "go test -v ./...", MANIFEST);
    survey.add("lint", "go vet", "go vet ./...", MANIFEST);
    let gofmt = |flag: &str| match survey.has("vendor") {
        true => format!("find . -name '*.go' -not -path './vendor/*' -exec gofmt {flag} {{}} +"),
        false => format!("gofmt {flag} ."),
    };
    // gofmt exits 0 whatever it lists.
    let check = format!("files=$({}) && echo \"$files\" && test -z \"$files\"", gofmt("-l"));
    let fix = gofmt("-w");
    survey.add("format", "gofmt", check, MANIFEST).fixed_by(fix).parallel();
}
