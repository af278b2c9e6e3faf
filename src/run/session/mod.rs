//! One invocation of `run`, `resume` or `plan`: whether a session begins, its loop, and its end.

mod admit;
mod driver;
mod end;
mod invocation;
mod parallel;
mod rounds;
mod running;

pub use invocation::run;
