//! What a run changed about the way it is judged. Everything here is a pure function of two trees.

/// The baseline and the tree under test. Paths are relative to the root of the work tree.
pub trait Trees {
    /// Every file that was added, changed or removed, sorted.
    fn changed(&self) -> &[String];
    /// Every file of the baseline, sorted.
    fn original_paths(&self) -> &[String];
    /// A file at the baseline. A symbolic link gives `None`, like a missing file.
    fn original(&self, path: &str) -> Option<Vec<u8>>;
    fn current(&self, path: &str) -> Option<Vec<u8>>;
}

/// A change to the tree under test, made in the clean checkout only.
#[derive(Clone, Debug, PartialEq)]
pub struct Overlay {
    pub path: String,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    /// Exactly as at the baseline, which may mean absent.
    Original,
    /// Part original and part current, such as a manifest or a source file that holds tests.
    Merged(Vec<u8>),
}
