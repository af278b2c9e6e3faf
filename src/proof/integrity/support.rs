//! Helpers and data outside the usual places, known by who uses them: tests and checks do, and the product doesn't.

use std::cell::OnceCell;
use std::collections::HashSet;

use super::change::{among, extension, folder, mentions, name, stem, words};
use super::layout::{Layout, imported_names, is_code, is_installed};
use super::reach::is_named_like_check;

const HELPER_NAMES: &str = "helper helpers support testutil testutils testing testlib harness fixture fixtures fakes \
                            mocks asserts assertions cases vectors expected golden";
/// As often a part of the product, so the content must speak of testing too.
const DOUBTFUL_NAMES: &str = "util utils common shared factories samples data";
const HELPER_SIGNS: &str = "assertionerror expect expected want cases vectors fixture fixtures fake mock";
const FRAMEWORKS: &str = "unittest pytest vitest chai";
const DATA: &str = "json jsonl ndjson csv tsv txt yaml yml xml in out dat bin";
/// What a project ships or generates. Tests read such files in order to judge them.
const SHIPPED: &str = "config conf configs settings defaults schema openapi package composer tsconfig manifest lock \
                       requirements version changelog license readme notes locale locales i18n templates migrations \
                       workflows compose docs dist build generated out output report";

pub struct Source<'a> {
    pub path: &'a str,
    pub text: String,
}

/// The baseline's code, read only once a changed file might be a helper or data.
#[derive(Default)]
pub struct Support<'a> {
    checks: OnceCell<Vec<Source<'a>>>,
    /// The other code that checks import, among which any helper must be.
    imported: OnceCell<Vec<Source<'a>>>,
    /// The largest part by far, so it is asked last.
    product: OnceCell<Vec<Source<'a>>>,
    modules: OnceCell<HashSet<&'a str>>,
}

impl<'a> Support<'a> {
    pub fn includes(&self, path: &str, layout: &Layout<'a>) -> bool {
        match is_code(path) {
            true => self.is_helper(path, layout),
            false => self.is_data(path, layout),
        }
    }

    fn is_helper(&self, path: &str, layout: &Layout<'a>) -> bool {
        let source = layout.original(path).unwrap_or_default().to_lowercase();
        let module = module(path);
        let is_called = |names| words(module).any(|word| among(word, names));
        let speaks_of_testing = || {
            words(&source).any(|word| among(word, HELPER_SIGNS))
                || mentions(&source, &["assert.", "assert')", "assert\")", ".assert"])
                || source.lines().any(|line| line.contains("assert ") && line.contains("=="))
        };
        let is_named = is_called(HELPER_NAMES) || is_called(DOUBTFUL_NAMES) && speaks_of_testing();
        let looks_the_part = is_named || imported_names(&source).any(|name| among(name, FRAMEWORKS));
        let imports = |user: &&Source| user.path != path && imported_names(&user.text).any(|name| name == module);
        let serves = |check: &Source| self.uses_product(&check.text, path, layout);
        looks_the_part
            && !self.has_own_test(module, layout)
            && self.checks(layout).iter().filter(imports).any(|check| {
                serves(check) || is_named && speaks_of_testing() && self.uses_product(&source, path, layout)
            })
            && !self.product(layout).iter().any(|user| imports(&user))
    }

    fn is_data(&self, path: &str, layout: &Layout<'a>) -> bool {
        let local = path.strip_prefix(layout.project).unwrap_or(path).to_lowercase();
        if !among(extension(path), DATA)
            || words(folder(&local)).chain(words(stem(&local))).any(|word| among(word, SHIPPED))
        {
            return false;
        }
        let holds_data_alone = |home: &&str| !layout.originals_in(home).any(is_code);
        let home = Some(folder(path)).filter(holds_data_alone).map(name);
        // By its name, or by a pattern or listing of its folder.
        let names = |line: &str| {
            let tokens = line.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c));
            tokens.into_iter().any(|token| token == name(path))
                || home.is_some_and(|home| {
                    ["/*", "/{", "/$", "/\"", "/'", "\"", "'"].iter().any(|end| {
                        ["\"", "'", "`", "/", " "].iter().any(|start| line.contains(&format!("{start}{home}{end}")))
                    })
                })
        };
        let may_name =
            |source: &&Source| source.text.contains(name(path)) || home.is_some_and(|home| source.text.contains(home));
        let reads = |check: &Source| {
            let mut lines = check.text.lines().filter(|line| names(line) && !line.trim_start().starts_with(['#', '/']));
            lines.any(|line| !mentions(line, &["grep ", "exists", "isfile", "-f ", "-s "]))
        };
        let is_subject = !self.modules(layout).contains(stem(path)) && self.has_own_test(stem(path), layout);
        let tries_product =
            |check: &Source| among(extension(check.path), "go rs") || self.uses_product(&check.text, path, layout);
        let uses = |user: &&Source| may_name(user) && user.text.lines().any(names);
        let is_helper = |user: &Source| self.is_helper(user.path, layout);
        !is_subject
            && (self.checks(layout).iter().filter(may_name).any(|check| reads(check) && tries_product(check))
                || self.imported(layout).iter().filter(uses).any(is_helper))
            && self.product(layout).iter().filter(uses).all(is_helper)
    }

    /// Whether `source` imports or runs a part of the product other than `except`.
    pub fn uses_product(&self, source: &str, except: &str, layout: &Layout<'a>) -> bool {
        let files = source.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c)).filter(|word| is_code(word));
        let mut named = imported_names(source).chain(files.map(stem));
        // The folders on the way to `except` are no other part.
        let is_own = |name: &str| name == stem(except) || folder(except).split('/').any(|above| above == name);
        named.any(|name| !is_own(name) && self.modules(layout).contains(name))
    }

    /// Such as `test_utils.py`, which makes `utils.py` the thing under test.
    pub fn has_own_test(&self, module: &str, layout: &Layout<'a>) -> bool {
        let subject = |path| words(stem(path)).filter(|word| !among(word, "test tests spec check"));
        self.checks(layout).iter().any(|check| stem(check.path) != module && subject(check.path).eq(words(module)))
    }

    pub fn checks(&self, layout: &Layout<'a>) -> &[Source<'a>] {
        self.checks.get_or_init(|| read(code(layout).filter(|path| is_check(path, layout)), layout))
    }

    fn imported(&self, layout: &Layout<'a>) -> &[Source<'a>] {
        self.imported.get_or_init(|| {
            let names: HashSet<&str> =
                self.checks(layout).iter().flat_map(|check| imported_names(&check.text)).collect();
            read(code(layout).filter(|path| names.contains(module(path)) && !is_check(path, layout)), layout)
        })
    }

    pub fn product(&self, layout: &Layout<'a>) -> &[Source<'a>] {
        self.product.get_or_init(|| read(code(layout).filter(|path| !is_check(path, layout)), layout))
    }

    fn modules(&self, layout: &Layout<'a>) -> &HashSet<&'a str> {
        self.modules.get_or_init(|| {
            let product = code(layout).filter(|path| !is_check(path, layout));
            product.flat_map(|path| [stem(path), name(folder(path))]).filter(|name| !name.is_empty()).collect()
        })
    }
}

fn code<'a>(layout: &Layout<'a>) -> impl Iterator<Item = &'a str> + use<'a> {
    layout.originals_in("").filter(|path| is_code(path) && !is_installed(path))
}

/// Deeper down, `validate.py` is more likely a part of the product.
fn is_check(path: &str, layout: &Layout) -> bool {
    let is_script = folder(path) == layout.project || among(name(folder(path)), "scripts ci");
    let is_tested = || layout.originals_in("").any(|other| stem(other).strip_prefix("test_") == Some(stem(path)));
    layout.is_usual_test(path)
        || is_script && is_named_like_check(path) && !among(extension(path), "go rs") && !is_tested()
}

fn read<'a>(paths: impl Iterator<Item = &'a str>, layout: &Layout) -> Vec<Source<'a>> {
    paths.filter_map(|path| Some(Source { path, text: layout.original(path)? })).collect()
}

/// The name by which a file is imported.
pub fn module(path: &str) -> &str {
    if among(stem(path), "__init__ index") { name(folder(path)) } else { stem(path) }
}
