//! A deterministic simulator for replicated clusters.
//!
//! Run a scenario against the built-in models:
//!
//! ```
//! use riftsim::{Clusters, Scenario};
//!
//! let text = r#"
//!     steps = [{ do = "crash", node = "leader" }, { do = "write", keys = "1..3", after = "1m" }]
//!     cluster.preset = "solr-hardened"
//! "#;
//! let run = Scenario::<Clusters>::parse("failover", text, &[])?.run(7);
//! assert_eq!((run.writes.acknowledged, run.violations.len()), (3, 0));
//! # Ok::<(), riftsim::Problem>(())
//! ```
//!
//! Or implement [`Model`] and [`Node`] for a protocol of your own, and call [`main`] to give it
//! the whole command line.

mod cli;

pub use cli::{Bundled, main, main_with};
pub use riftsim_models::Clusters;
pub use riftsim_sim::*;
