//! The manual's commands and samples, so that they cannot drift from the product.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn page(name: &str) -> String {
    fs::read_to_string(root().join(name)).unwrap()
}

fn pages() -> Vec<PathBuf> {
    let entries = ["docs", "docs/guides"].into_iter().flat_map(|folder| fs::read_dir(root().join(folder)).unwrap());
    let docs = entries.map(|entry| entry.unwrap().path());
    docs.filter(|path| path.extension().is_some_and(|end| end == "md")).chain([root().join("README.md")]).collect()
}

fn blocks(text: &str, language: &str) -> Vec<String> {
    let opening = format!("```{language}\n");
    text.split(&opening).skip(1).filter_map(|rest| Some(rest.split_once("\n```")?.0.to_owned() + "\n")).collect()
}

fn found(pattern: &str, text: &str) -> BTreeSet<String> {
    regex::Regex::new(pattern).unwrap().captures_iter(text).map(|captures| captures[1].to_owned()).collect()
}

/// The anchors that GitHub makes of a page's headings.
fn anchors(text: &str) -> BTreeSet<String> {
    let is_dropped = |letter: char| !letter.is_alphanumeric() && !" -_".contains(letter);
    let headings = found(r"(?m)^#+ (.+)", text);
    headings.iter().map(|heading| heading.to_lowercase().replace(is_dropped, "").replace(' ', "-")).collect()
}

fn demo(arguments: &[&str]) -> Ran {
    let scenario = Scenario::empty().env("VISIDOG", BINARY);
    Ran::of(scenario.program("sh").arg(root().join("examples/demo.sh")).args(arguments)).exits(0)
}

#[test]
fn the_first_command_of_the_readme_fixes_a_bug() {
    assert_eq!(blocks(&page("README.md"), "sh")[..2], ["examples/demo.sh\n", "cargo test\n"]);
    demo(&[]).says("A script stands in for the model").says("COMPLETE").says("1 fails without this change");
}

#[test]
#[ignore = "slow"]
fn the_demo_of_checks_completes_with_real_tools() {
    demo(&["checks"]).says("lint fails").says("2 proved in a clean checkout, 1 kept").says("2 passed");
}

#[test]
#[ignore = "slow"]
fn the_examples_of_a_number_and_a_list_complete() {
    for (name, result) in [("number", "Going back to the best tree"), ("list", "8 of 8")] {
        demo(&[name]).says(result);
    }
}

#[test]
fn the_readme_takes_a_project_to_complete() {
    let scenario = Scenario::empty()
        .file("answer.txt", "0\n")
        .check("grep -qx 42 answer.txt")
        .commit()
        .worker("echo 42 > answer.txt");
    let session = &blocks(&page("README.md"), "sh")[2];
    let commands: Vec<&str> = session.lines().filter_map(|line| line.strip_prefix("visidog ")).collect();
    assert_holds(&scenario.sh(&format!("$VISIDOG {}", commands.join("\n$VISIDOG "))), "**COMPLETE**");
    scenario.visidog(&["rewind", "0"]).exits(0);
    assert_eq!(scenario.read("answer.txt"), "0\n");
}

#[test]
fn the_crontab_line_runs_a_goal() {
    let scenario = Scenario::solvable();
    scenario.sh(
        "mkdir -p ~/.config ~/.local/bin; : > ~/.config/visidog.env; ln -s $VISIDOG ~/.local/bin; ln -s $PWD ~/project",
    );
    let crontab = page("examples/cron/crontab");
    let line = crontab.lines().find_map(|line| line.strip_prefix("0 1 * * * ")).unwrap();
    Ran::of(scenario.program("/bin/sh").env("PATH", "/usr/bin:/bin").args(["-c", line])).exits(0);
    assert_holds(&scenario.sh("cat ~/visidog.log"), "COMPLETE");
}

#[test]
fn every_sample_config_and_contract_is_accepted() {
    let texts: Vec<String> = pages().iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    let configs: Vec<String> =
        texts.iter().flat_map(|text| blocks(text, "yaml")).filter(|yaml| !yaml.contains("jobs:")).collect();
    assert!(configs.len() >= 4);
    for config in configs {
        let scenario = Scenario::empty()
            .file("goal.config.yml", &config)
            .goal("# Goal\n\n## Done when\n\n- It holds\n  - Proof: `true`\n");
        scenario.visidog(&["check"]).exits(0);
    }
    let contract = &blocks(&page("docs/contract.md"), "markdown")[0];
    let verified = Scenario::empty()
        .file("src/lib.rs", "old_api();\n")
        .check("true")
        .goal(contract)
        .visidog(&["verify", "--json"])
        .exits(1)
        .json();
    assert_eq!([0, 1, 2].map(|index| verified["criteria"][index]["status"].clone()), ["pass", "fail", "judged"]);
}

#[test]
fn the_commands_page_and_the_help_agree() {
    let (scenario, text) = (Scenario::empty(), page("docs/commands.md"));
    let mut commands = found(r"(?m)^  ([a-z]+)  ", &scenario.visidog(&["--help"]).stdout);
    commands.remove("help");
    assert_eq!(found(r"`visidog ([a-z]+)", &text), commands);
    let helps: String = commands.iter().map(|command| scenario.visidog(&[command, "--help"]).exits(0).stdout).collect();
    let mut flags = found(r"(?m)^ +(?:-\w, )?(--[a-z-]+)", &helps);
    flags.remove("--help");
    assert_eq!(found(r"[`\[ ](--[a-z][a-z-]+)", &text), flags);
    for path in pages() {
        for command in found(r"(?m)(?:^|`|\$ )visidog ([a-z]+ [^`#|\n]*)", &fs::read_to_string(&path).unwrap()) {
            let used = found(r" (--[a-z][a-z-]+)", &command);
            assert!(used.is_subset(&flags), "{}: visidog {command}", path.display());
        }
    }
}

#[test]
fn the_schema_and_the_completions_describe_the_product() {
    let scenario = Scenario::empty();
    let (schema, documented) = (scenario.visidog(&["schema"]).exits(0).json(), page("docs/config.md"));
    for key in schema["properties"].as_object().unwrap().keys() {
        assert_holds(&documented, &format!("`{key}"));
    }
    assert_holds(&scenario.sh("source <($VISIDOG completions bash); COMP_WORDS=(visidog run --until); COMP_CWORD=2; _visidog visidog --until run; echo $COMPREPLY"), "--until-complete");
}

#[test]
fn links_lead_somewhere_and_the_module_map_is_whole() {
    for path in pages() {
        for link in found(r"\]\(([^):]+)\)", &fs::read_to_string(&path).unwrap()) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            assert!(target.exists(), "{}: {link}", path.display());
            if !anchor.is_empty() {
                assert!(anchors(&fs::read_to_string(target).unwrap()).contains(anchor), "{}: {link}", path.display());
            }
        }
    }
    let map = page("docs/architecture.md");
    for module in found(r"mod (\w+);", &page("src/lib.rs")) {
        assert_holds(&map, &format!("`{module}`"));
    }
    for file in found(r"`((?:cli|run|journal|agent|config|bootstrap|finish|delivery|proof)/[a-z_/]+(?:\.rs)?)`", &map) {
        assert!(root().join("src").join(&file).exists(), "{file}");
    }
}
