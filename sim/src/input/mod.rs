//! Reading TOML so that every complaint can point at its line.

mod document;
mod field;
mod problem;
mod table;

pub use field::Field;
pub use problem::{Problem, suggest};
pub use table::Table;

pub(crate) use document::Document;
pub(crate) use problem::nearest;
pub(crate) use table::Reading;
