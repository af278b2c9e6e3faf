//! JUnit XML. Test cases are counted one by one, since writers disagree on what the totals mean.

use anyhow::{Context, Result, ensure};

use super::Census;

pub fn read(xml: &str) -> Result<Census> {
    let document = roxmltree::Document::parse(xml).context("the JUnit report is not well-formed XML")?;
    let root = document.root_element().tag_name().name();
    ensure!(root.starts_with("testsuite"), "a JUnit report starts with <testsuites> or <testsuite>, not <{root}>");
    let mut census = Census { runner: "JUnit".into(), ..Census::default() };
    for case in document.descendants().filter(|node| node.has_tag_name("testcase")) {
        let has = |tag: &str| case.children().any(|child| child.has_tag_name(tag));
        if has("failure") || has("error") {
            census.failed += 1;
            census.unloaded += u32::from(case.children().any(|c| c.attribute("message") == Some("collection failure")));
        } else if has("skipped") || matches!(case.attribute("status"), Some("notrun" | "disabled" | "skipped")) {
            census.skipped += 1;
        } else {
            census.passed += 1;
        }
    }
    census.partial = census.unloaded > 0;
    Ok(census)
}
