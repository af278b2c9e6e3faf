//! Maven and Gradle projects.

use super::Survey;

pub fn detect(survey: &mut Survey) {
    let program =
        |wrapper: &str, name: &str| if survey.has(wrapper) { format!("./{wrapper}") } else { name.to_owned() };
    let maven = program("mvnw", "mvn");
    let gradle = program("gradlew", "gradle");
    let scripts = ["build.gradle.kts", "build.gradle", "settings.gradle.kts", "settings.gradle"];
    if survey.has("pom.xml") {
        survey.add("test", "mvn test", format!("{maven} -B test"), "pom.xml");
    } else if let Some(script) = scripts.into_iter().find(|script| survey.has(script)) {
        // A daemon would outlive the proof that started it.
        survey.add("test", "gradle test", format!("{gradle} --no-daemon test"), script);
    }
}
