//! Detects the checks of a Go module.

use super::detector::Detector;

pub fn detect(detector: &mut Detector) {
    const MANIFEST: &str = "go.mod";
    if !detector.exists(MANIFEST) {
        return;
    }
    // Only -v prints the name of each test, which the finish line needs.
    detector.add_check("test", "go test", "go test -v ./...", MANIFEST);
    detector.add_check("lint", "go vet", "go vet ./...", MANIFEST);
    let gofmt = |flag: &str| {
        if detector.exists("vendor") {
            format!("find . -name '*.go' -not -path './vendor/*' -exec gofmt {flag} {{}} +")
        } else {
            format!("gofmt {flag} .")
        }
    };
    // gofmt exits 0 even if it lists unformatted files.
    let check = format!("files=$({}) && echo \"$files\" && test -z \"$files\"", gofmt("-l"));
    let fix = gofmt("-w");
    detector.add_check("format", "gofmt", check, MANIFEST).fixed_by(fix).parallel();
}
