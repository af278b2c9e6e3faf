//! Parses shell text with tree-sitter, and turns its syntax tree into [`Statement`]s.
//!
//! The grammar groups `a && b 2>&1 | c` wrongly, and hides the rest of a line inside its here-document. So a
//! statement is flattened to its commands and operators, and grouped again.

use tree_sitter::{Node, Parser};

use super::syntax::{Assignment, Block, BlockRole, Pipeline, Stage, StageKind, Statement, Word, WordPart};

/// Keeps the recursion within a thread's stack.
const MAX_DEPTH: usize = 120;
/// If the grammar takes one of these for a command's name, it has misread the text.
const RESERVED_WORDS: [&str; 9] = ["{", "}", "then", "else", "fi", "do", "done", "esac", "!"];
const STATEMENT_KINDS: [&str; 18] = [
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

/// Returns `None` if the text can't be read with certainty.
pub fn parse(source: &str) -> Option<Vec<Statement>> {
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let tree = parser.parse(source, None).filter(|tree| !tree.root_node().has_error())?;
    let mut program = Stage::default();
    Reader { source, depth: 0 }.read_blocks(tree.root_node(), BlockRole::Body, &mut program)?;
    Some(program.blocks.pop().map(|block| block.statements).unwrap_or_default())
}

/// Each of its methods returns `None` if the text can't be read with certainty.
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
        (self.depth < MAX_DEPTH).then_some(Reader { depth: self.depth + 1, ..self })
    }

    fn text(&self, node: Node) -> &str {
        self.source.get(node.byte_range()).unwrap_or_default()
    }

    /// Adds the statements among the node's children to `stage`, as blocks.
    fn read_blocks(self, node: Node, role: BlockRole, stage: &mut Stage) -> Option<()> {
        let reader = self.deeper()?;
        let mut block = Block { role, statements: Vec::new() };
        for child in children(node) {
            match child.kind() {
                "variable_assignment" if node.kind() == "c_style_for_statement" => {}
                kind if STATEMENT_KINDS.contains(&kind) => {
                    let mut pipelines = vec![Pipeline::default()];
                    reader.flatten(child, &mut pipelines)?;
                    block.statements.push(Statement { pipelines, is_background: false });
                }
                "&" => block.statements.last_mut()?.is_background = true,
                "then" => {
                    stage.blocks.push(block);
                    block = Block { role: BlockRole::Body, statements: Vec::new() };
                }
                "do_group" => reader.read_blocks(child, BlockRole::LoopBody, stage)?,
                "elif_clause" => reader.read_blocks(child, BlockRole::Condition, stage)?,
                "else_clause" | "case_item" => reader.read_blocks(child, BlockRole::Body, stage)?,
                _ => reader.read_substitutions(child, stage)?,
            }
        }
        stage.blocks.push(block);
        Some(())
    }

    /// Appends the node's commands to the last of `pipelines`, and starts a new pipeline at each `&&` or `||`.
    fn flatten(self, node: Node, pipelines: &mut Vec<Pipeline>) -> Option<()> {
        let reader = self.deeper()?;
        let pipeline = pipelines.last_mut()?;
        match node.kind() {
            "list" | "pipeline" | "redirected_statement" | "negated_command" | "heredoc_redirect" => {
                for child in children(node) {
                    reader.flatten(child, pipelines)?;
                }
            }
            "&&" | "||" => pipelines.push(Pipeline { is_fallback: node.kind() == "||", ..Pipeline::default() }),
            "!" => pipeline.negation = Some(node.start_byte()),
            "|&" => pipeline.stages.last_mut()?.pipes_stderr = true,
            "|" | "comment" | "heredoc_end" => {}
            "heredoc_body" => {
                let stage = pipeline.stages.last_mut()?;
                reader.read_substitutions(node, stage)?;
                let mut stages = pipelines.iter_mut().flat_map(|pipeline| &mut pipeline.stages);
                stages.rfind(|stage| stage.here_document.is_some())?.here_document = Some(self.text(node).into());
            }
            kind if STATEMENT_KINDS.contains(&kind) => pipeline.stages.push(reader.read_stage(node)?),
            // Anything else is part of a redirection, and belongs to the command before it.
            kind => {
                if pipeline.stages.is_empty() {
                    pipeline.stages.push(Stage { range: node.byte_range(), ..Stage::default() });
                }
                let stage = pipeline.stages.last_mut()?;
                stage.range.end = node.end_byte();
                if kind == "heredoc_start" {
                    stage.here_document = Some(String::new());
                } else if node.is_named() && kind != "file_descriptor" {
                    reader.read_operand(node, stage)?;
                }
            }
        }
        Some(())
    }

    fn read_stage(self, node: Node) -> Option<Stage> {
        let mut stage = Stage { range: node.byte_range(), ..Stage::default() };
        let role = match node.kind() {
            "variable_assignment" => {
                self.read_operand(node, &mut stage)?;
                return Some(stage);
            }
            "command" | "variable_assignments" | "declaration_command" | "unset_command" => {
                for child in children(node) {
                    self.read_operand(child, &mut stage)?;
                }
                let is_misread = stage.words.first().is_some_and(|name| RESERVED_WORDS.contains(&name.text().as_str()));
                return if is_misread { None } else { Some(stage) };
            }
            kind if kind == "test_command" || node.child(0).is_some_and(|first| first.kind() == "((") => {
                stage.words.push(Word { range: node.byte_range(), parts: vec![WordPart::Text("test".into())] });
                self.read_substitutions(node, &mut stage)?;
                return Some(stage);
            }
            "if_statement" | "while_statement" => BlockRole::Condition,
            "function_definition" => BlockRole::Function,
            _ => BlockRole::Body,
        };
        stage.kind = if node.kind() == "subshell" { StageKind::Subshell } else { StageKind::Compound };
        if let Some(variable) = node.child_by_field_name("variable") {
            for value in node.children_by_field_name("value", &mut node.walk()) {
                stage.assignments.push(Assignment { name: self.text(variable).into(), value: self.read_word(value)? });
            }
        }
        self.read_blocks(node, role, &mut stage)?;
        Some(stage)
    }

    /// Adds a word, an assignment or a redirection to a simple command.
    fn read_operand(self, node: Node, stage: &mut Stage) -> Option<()> {
        self.read_substitutions(node, stage)?;
        match node.kind() {
            "variable_assignment" => {
                let name = self.text(node.child_by_field_name("name")?).into();
                let value = match node.child_by_field_name("value") {
                    Some(value) => self.read_word(value)?,
                    None => Word::default(),
                };
                stage.assignments.push(Assignment { name, value });
            }
            "file_redirect" => {
                let mut cursor = node.walk();
                let mut destinations = node.children_by_field_name("destination", &mut cursor);
                let file = destinations.next();
                if children(node).iter().any(|child| child.kind() == "<") {
                    stage.inputs.push(self.read_word(file?)?);
                }
                // The grammar takes the arguments after a redirection for further files.
                for argument in destinations {
                    stage.words.push(self.read_word(argument)?);
                }
            }
            "herestring_redirect" | "comment" => {}
            // The grammar takes the subshell in `time ( … )` for an argument.
            "subshell" => return None,
            _ => {
                let word = self.read_word(node)?;
                match stage.words.last_mut() {
                    // The grammar takes an escaped space after a quote for a separator.
                    Some(last) if self.source.get(last.range.end..word.range.start) == Some("\\ ") => {
                        last.range.end = word.range.end;
                        last.parts.push(WordPart::Text(" ".into()));
                        last.parts.extend(word.parts);
                    }
                    _ => stage.words.push(word),
                }
            }
        }
        Some(())
    }

    fn read_substitutions(self, node: Node, stage: &mut Stage) -> Option<()> {
        let reader = self.deeper()?;
        match node.kind() {
            "command_substitution" | "process_substitution" => reader.read_blocks(node, BlockRole::Substitution, stage),
            _ => children(node).into_iter().try_for_each(|child| reader.read_substitutions(child, stage)),
        }
    }

    fn read_word(self, node: Node) -> Option<Word> {
        let mut parts = Vec::new();
        self.read_word_parts(node, &mut parts)?;
        Some(Word { range: node.byte_range(), parts })
    }

    fn read_word_parts(self, node: Node, parts: &mut Vec<WordPart>) -> Option<()> {
        let text = self.text(node);
        let unquoted =
            |quoted: &str| WordPart::Text(shlex::split(quoted).map_or_else(|| text.into(), |words| words.concat()));
        match node.kind() {
            "string" if node.named_children(&mut node.walk()).all(|child| child.kind() == "string_content") => {
                parts.push(unquoted(text));
            }
            "command_name" | "concatenation" | "string" => {
                let reader = self.deeper()?;
                for child in node.named_children(&mut node.walk()) {
                    reader.read_word_parts(child, parts)?;
                }
            }
            "word" | "raw_string" => parts.push(unquoted(text)),
            "string_content" => parts.push(unquoted(&format!("\"{text}\""))),
            "simple_expansion" | "expansion" => parts.push(expansion(text)),
            _ if node.child_count() == 0 && !text.contains('$') => parts.push(WordPart::Text(text.into())),
            _ => parts.push(WordPart::Unknown),
        }
        Some(())
    }
}

/// Reads `$NAME`, `${NAME}`, `${NAME:-default}` or `${NAME:=default}`. Any other expansion is unknown.
fn expansion(text: &str) -> WordPart {
    let inside = text.trim_start_matches(['$', '{']).trim_end_matches('}');
    let name_length = inside.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(inside.len());
    let (name, modifier) = inside.split_at(name_length);
    let default = modifier.trim_start_matches(':').strip_prefix(['-', '=']).filter(|text| !text.contains(['$', '`']));
    if name.is_empty() || (!modifier.is_empty() && default.is_none()) {
        return WordPart::Unknown;
    }
    WordPart::Variable { name: name.into(), default: default.map(String::from) }
}
