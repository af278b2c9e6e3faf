//! The check settings in pom.xml: the plugins that test or lint, and the properties that steer them.

use roxmltree::{Document, Node};

use super::Merge;
use crate::proof::integrity::change::{among, mentions, without_spaces};

const TOOLS: &[&str] = &["surefire", "failsafe", "checkstyle", "jacoco", "pmd", "spotbugs", "spotless"];

pub(super) fn merge(before: &str, after: &str) -> Merge {
    let (original, current) = (Document::parse(before)?, Document::parse(after)?);
    let (original, current) = (original.root_element(), current.root_element());
    let mut changed = false;
    let mut sections = Vec::new();
    let mut names: Vec<&str> = elements(current).chain(elements(original)).map(tag).collect();
    names.sort_unstable();
    names.dedup();
    for name in names {
        let [was, is] = [original, current].map(|project| elements(project).find(|section| tag(*section) == name));
        let differs = settings(was) != settings(is);
        changed |= differs;
        sections.push(match name {
            "properties" if differs => {
                let held = was.into_iter().flat_map(elements).filter(|property| is_setting(*property));
                let free = is.into_iter().flat_map(elements).filter(|property| !is_setting(*property));
                format!("<properties>{}</properties>", held.chain(free).map(source).collect::<String>())
            }
            _ => if differs { was } else { is }.map(source).unwrap_or_default().to_owned(),
        });
    }
    let opening = elements(current).next().and_then(|first| after.get(..first.range().start)).unwrap_or("<project>");
    Ok(changed.then(|| format!("{opening}{}\n</project>\n", sections.join("\n"))))
}

/// The settings within one section of the project. A plugin's version is ordinary work.
fn settings(section: Option<Node>) -> Vec<String> {
    let nodes = section.into_iter().flat_map(|section| section.descendants());
    nodes.filter(|node| node.is_element() && is_setting(*node)).map(|node| without_spaces(source(node))).collect()
}

fn is_setting(node: Node) -> bool {
    let Some(parent) = node.parent_element() else { return false };
    let name = tag(node);
    match tag(parent) {
        "properties" => {
            let steers = mentions(name, TOOLS)
                || mentions(name, &["skip", "maven.test"])
                || among(name, "test groups excludedGroups");
            steers && !name.ends_with("version")
        }
        "plugin" => {
            let is_tool = |part: Node| tag(part) == "artifactId" && mentions(part.text().unwrap_or_default(), TOOLS);
            among(name, "configuration executions") && elements(parent).any(is_tool)
        }
        _ => among(name, "testSourceDirectory testResources"),
    }
}

fn elements<'a, 'i>(parent: Node<'a, 'i>) -> impl Iterator<Item = Node<'a, 'i>> {
    parent.children().filter(Node::is_element)
}

fn tag<'a>(node: Node<'a, '_>) -> &'a str {
    node.tag_name().name()
}

fn source<'a>(node: Node<'a, '_>) -> &'a str {
    node.document().input_text().get(node.range()).unwrap_or_default()
}
