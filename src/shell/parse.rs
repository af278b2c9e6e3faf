//! From tree-sitter's syntax tree to [`Statement`]s.
//!
//! The grammar groups `a && b 2>&1 | c` wrongly, and hides the rest of a line inside its here-document. So a
//! statement is flattened to its commands and operators, and grouped again.

use tree_sitter::{Node, Parser};

use super::{Block, Kind, Part, Pipeline, Role, Stage, Statement, Word};

/// Keeps the recursion within a thread's stack.
const DEEPEST: usize = 120;
/// As a command's name, one of these shows that the grammar has lost its way.
const RESERVED: [&str; 9] = ["{", "}", "then", "else", "fi", "do", "done", "esac", "!"];
const STATEMENTS: [&str; 18] = [
    "command",
    "list",
    "pipeline",
    "redirected_statement",
    "negated_command",
    "test_command",
    "variable_assignment",
    "variable_assignments",
    "declaration_command",
    "unset_command",
    "subshell",
    "compound_statement",
    "function_definition",
    "if_statement",
    "case_statement",
    "for_statement",
    "c_style_for_statement",
    "while_statement",
];

/// `None` if the text can't be read with certainty.
pub fn parse(source: &str) -> Option<Vec<Statement>> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let tree = parser.parse(source, None).filter(|tree| !tree.root_node().has_error())?;
    let mut program = Stage::default();
    Reader { source, depth: 0 }.blocks(tree.root_node(), Role::Body, &mut program)?;
    Some(program.blocks.pop().map(|block| block.statements).unwrap_or_default())
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    source: &'a str,
    depth: usize,
}

fn children(node: Node) -> Vec<Node> {
    node.children(&mut node.walk()).collect()
}

impl Reader<'_> {
    fn deeper(self) -> Option<Self> {
        (self.depth < DEEPEST).then_some(Reader { depth: self.depth + 1, ..self })
    }

    fn text(&self, node: Node) -> &str {
        self.source.get(node.byte_range()).unwrap_or_default()
    }

    /// Adds the statements among the node's children to `stage`, as blocks.
    fn blocks(self, node: Node, role: Role, stage: &mut Stage) -> Option<()> {
        let reader = self.deeper()?;
        let mut block = Block { role, statements: Vec::new() };
        for child in children(node) {
            match child.kind() {
                "variable_assignment" if node.kind() == "c_style_for_statement" => {}
                kind if STATEMENTS.contains(&kind) => {
                    let mut pipelines = vec![Pipeline::default()];
                    reader.flatten(child, &mut pipelines)?;
                    block.statements.push(Statement { pipelines, is_background: false });
                }
                "&" => block.statements.last_mut()?.is_background = true,
                "then" => {
                    stage.blocks.push(std::mem::replace(&mut block, Block { role: Role::Body, statements: Vec::new() }))
                }
                "do_group" => reader.blocks(child, Role::LoopBody, stage)?,
                "elif_clause" => reader.blocks(child, Role::Condition, stage)?,
                "else_clause" | "case_item" => reader.blocks(child, Role::Body, stage)?,
                _ => reader.substitutions(child, stage)?,
            }
        }
        stage.blocks.push(block);
        Some(())
    }

    fn flatten(self, node: Node, pipelines: &mut Vec<Pipeline>) -> Option<()> {
        let reader = self.deeper()?;
        let pipeline = pipelines.last_mut()?;
        match node.kind() {
            "list" | "pipeline" | "redirected_statement" | "negated_command" | "heredoc_redirect" => {
                children(node).into_iter().try_for_each(|child| reader.flatten(child, pipelines))?;
            }
            "&&" | "||" => pipelines.push(Pipeline { is_fallback: node.kind() == "||", ..Pipeline::default() }),
            "!" => pipeline.negation = Some(node.start_byte()),
            "|&" => pipeline.stages.last_mut()?.pipes_stderr = true,
            "|" | "comment" | "heredoc_end" => {}
            "heredoc_body" => {
                let stage = pipeline.stages.last_mut()?;
                reader.substitutions(node, stage)?;
                let mut stages = pipelines.iter_mut().flat_map(|pipeline| &mut pipeline.stages);
                stages.rfind(|stage| stage.here_document.is_some())?.here_document = Some(self.text(node).into());
            }
            kind if STATEMENTS.contains(&kind) => pipeline.stages.push(reader.stage(node)?),
            kind => {
                if pipeline.stages.is_empty() {
                    pipeline.stages.push(Stage { range: node.byte_range(), ..Stage::default() });
                }
                let stage = pipeline.stages.last_mut()?;
                stage.range.end = node.end_byte();
                if kind == "heredoc_start" {
                    stage.here_document = Some(String::new());
                } else if node.is_named() && kind != "file_descriptor" {
                    reader.operand(node, stage)?;
                }
            }
        }
        Some(())
    }

    fn stage(self, node: Node) -> Option<Stage> {
        let mut stage = Stage { range: node.byte_range(), ..Stage::default() };
        let named = |name: &str| Word { range: node.byte_range(), parts: vec![Part::Text(name.into())] };
        let role = match node.kind() {
            "variable_assignment" => return self.operand(node, &mut stage).map(|()| stage),
            "command" | "variable_assignments" | "declaration_command" | "unset_command" => {
                children(node).into_iter().try_for_each(|child| self.operand(child, &mut stage))?;
                let is_lost = stage.words.first().is_some_and(|name| RESERVED.contains(&name.text().as_str()));
                return (!is_lost).then_some(stage);
            }
            kind if kind == "test_command" || node.child(0).is_some_and(|first| first.kind() == "((") => {
                stage.words.push(named("test"));
                return self.substitutions(node, &mut stage).map(|()| stage);
            }
            "if_statement" | "while_statement" => Role::Condition,
            "function_definition" => Role::Function,
            _ => Role::Body,
        };
        stage.kind = if node.kind() == "subshell" { Kind::Subshell } else { Kind::Compound };
        if let Some(variable) = node.child_by_field_name("variable") {
            for value in node.children_by_field_name("value", &mut node.walk()) {
                stage.assignments.push((self.text(variable).into(), self.word(value)?));
            }
        }
        self.blocks(node, role, &mut stage)?;
        Some(stage)
    }

    /// A word, an assignment or a redirection of a simple command.
    fn operand(self, node: Node, stage: &mut Stage) -> Option<()> {
        self.substitutions(node, stage)?;
        match node.kind() {
            "variable_assignment" => {
                let value =
                    node.child_by_field_name("value").map_or(Some(Word::default()), |value| self.word(value))?;
                stage.assignments.push((self.text(node.child_by_field_name("name")?).into(), value));
            }
            "file_redirect" => {
                let mut cursor = node.walk();
                let mut words = node.children_by_field_name("destination", &mut cursor).map(|word| self.word(word));
                let file = words.next();
                if children(node).iter().any(|child| child.kind() == "<") {
                    stage.inputs.push(file??);
                }
                // The grammar takes the arguments after a redirection for further files.
                stage.words.extend(words.collect::<Option<Vec<_>>>()?);
            }
            "herestring_redirect" | "comment" => {}
            // `time ( … )`.
            "subshell" => return None,
            _ => {
                let word = self.word(node)?;
                match stage.words.last_mut() {
                    // The grammar takes an escaped space after a quote for a separator.
                    Some(last) if self.source.get(last.range.end..word.range.start) == Some("\\ ") => {
                        last.range.end = word.range.end;
                        last.parts.push(Part::Text(" ".into()));
                        last.parts.extend(word.parts);
                    }
                    _ => stage.words.push(word),
                }
            }
        }
        Some(())
    }

    fn substitutions(self, node: Node, stage: &mut Stage) -> Option<()> {
        let reader = self.deeper()?;
        match node.kind() {
            "command_substitution" | "process_substitution" => reader.blocks(node, Role::Substitution, stage),
            _ => children(node).into_iter().try_for_each(|child| reader.substitutions(child, stage)),
        }
    }

    fn word(self, node: Node) -> Option<Word> {
        let mut parts = Vec::new();
        self.parts(node, &mut parts)?;
        Some(Word { range: node.byte_range(), parts })
    }

    fn parts(self, node: Node, parts: &mut Vec<Part>) -> Option<()> {
        let text = self.text(node);
        let unquoted =
            |quoted: &str| Part::Text(shlex::split(quoted).map_or_else(|| text.into(), |words| words.concat()));
        match node.kind() {
            "string" if node.named_children(&mut node.walk()).all(|child| child.kind() == "string_content") => {
                parts.push(unquoted(text));
            }
            "command_name" | "concatenation" | "string" => {
                let reader = self.deeper()?;
                node.named_children(&mut node.walk()).try_for_each(|child| reader.parts(child, parts))?;
            }
            "word" | "raw_string" => parts.push(unquoted(text)),
            "string_content" => parts.push(unquoted(&format!("\"{text}\""))),
            "simple_expansion" | "expansion" => {
                let inside = text.trim_start_matches(['$', '{']).trim_end_matches('}');
                let (name, rest) =
                    inside.split_at(inside.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(inside.len()));
                let default =
                    rest.trim_start_matches(':').strip_prefix(['-', '=']).filter(|text| !text.contains(['$', '`']));
                let is_plain = !name.is_empty() && (rest.is_empty() || default.is_some());
                parts.push(if is_plain {
                    Part::Variable { name: name.into(), default: default.map(String::from) }
                } else {
                    Part::Unknown
                });
            }
            _ if node.child_count() == 0 && !text.contains('$') => parts.push(Part::Text(text.into())),
            _ => parts.push(Part::Unknown),
        }
        Some(())
    }
}
