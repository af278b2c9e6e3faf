//! Reads a `make` command line, and loads the makefiles that it uses.

use std::collections::BTreeMap;

use super::makefile::Rules;
use super::variables::UNKNOWN;
use super::working_dirs::WorkingDirs;
use crate::finish::files::Files;

pub struct MakeCommand<'w> {
    /// The folders after `-C`.
    pub dirs: Vec<&'w str>,
    makefile_names: Vec<String>,
    targets: Vec<String>,
    arguments: &'w [String],
}

/// What a `make` command would read and build.
pub struct MakePlan {
    /// Every name under which make looks for a makefile, whether or not the file exists.
    pub makefile_names: Vec<String>,
    /// The text of each makefile that exists, by its path.
    pub makefiles: BTreeMap<String, String>,
    pub rules: Rules,
    pub targets: Vec<String>,
}

impl<'w> MakeCommand<'w> {
    pub fn parse(arguments: &'w [String]) -> Self {
        let makefile_names = vec!["GNUmakefile".into(), "makefile".into(), "Makefile".into()];
        let mut command = MakeCommand { dirs: Vec::new(), makefile_names, targets: Vec::new(), arguments };
        let mut rest = arguments.iter();
        while let Some(word) = rest.next() {
            match word.as_str() {
                "-C" | "--directory" => command.dirs.extend(rest.next().map(String::as_str)),
                "-f" | "--file" => command.makefile_names = rest.next().cloned().into_iter().collect(),
                _ if word.starts_with("-C") || word.starts_with("--directory=") => {
                    command.dirs.push(word.trim_start_matches("-C").trim_start_matches("--directory="));
                }
                // This is another option, a variable, or the number after `-j`.
                _ if word.starts_with('-') || word.contains('=') || word.parse::<u32>().is_ok() => {}
                // For `Rules`, a `$` marks a name that is not known.
                _ => command.targets.push(word.replace(UNKNOWN, "$")),
            }
        }
        command
    }

    /// Reads the makefiles and all that they include. The caller must have entered `self.dirs` first.
    pub fn load(self, files: &Files, working_dirs: &WorkingDirs) -> MakePlan {
        let MakeCommand { mut makefile_names, mut targets, arguments, .. } = self;
        let mut rules = Rules::default();
        let mut makefiles = BTreeMap::new();
        let mut pending = makefile_names.clone();
        while let Some(name) = pending.pop() {
            rules.is_incomplete |= name.contains('$');
            for path in working_dirs.files_named(&name) {
                if makefiles.contains_key(&path) {
                    continue;
                }
                let text = files.text(&path);
                let included = rules.add_makefile(&text);
                makefiles.insert(path, text);
                makefile_names.extend(included.clone());
                pending.extend(included);
            }
        }
        for (name, value) in arguments.iter().filter_map(|word| word.split_once('=')) {
            rules.override_variable(name, value);
        }
        if targets.is_empty() {
            targets.extend(rules.default_target());
        }
        MakePlan { makefile_names, makefiles, rules, targets }
    }
}
