//! Detects the tests of a Maven or Gradle project.

use super::detector::Detector;

pub fn detect(detector: &mut Detector) {
    let program =
        |wrapper: &str, name: &str| if detector.exists(wrapper) { format!("./{wrapper}") } else { name.to_owned() };
    let maven = program("mvnw", "mvn");
    let gradle = program("gradlew", "gradle");
    let scripts = ["build.gradle.kts", "build.gradle", "settings.gradle.kts", "settings.gradle"];
    if detector.exists("pom.xml") {
        detector.add_check("test", "mvn test", format!("{maven} -B test"), "pom.xml");
    } else if let Some(script) = scripts.into_iter().find(|script| detector.exists(script)) {
        // A daemon would outlive the proof that started it.
        detector.add_check("test", "gradle test", format!("{gradle} --no-daemon test"), script);
    }
}
