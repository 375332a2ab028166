//! The write path: a request finds the leader, which applies it, forwards it, waits for every
//! follower, and lowers the terms of those that missed it before acknowledging.

mod errands;
mod follower;
mod keeper;
mod leader;
mod request;
mod terms;

pub use errands::{ErrandId, Errands};
pub use follower::{Forward, ForwardReply};
pub use keeper::{Change, TermKeeper};
pub use leader::{Sent, WriteId, WritePath};
pub use request::{Answer, Merge, Request};
pub use terms::{Term, Terms};

use riftsim_sim::{Problem, Span, Table};

/// How a leader chooses whom to forward to, among the live replicas whose term is not behind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Targets {
    /// Not those that its cached cluster state shows as down.
    PublishedState,
    /// All of them.
    Terms,
}

pub struct ReplicationRules {
    /// Whether a leader lowers the term of a follower that misses a write.
    lir: bool,
    /// For a leader's forward, and for recovery's requests.
    pub update_timeout: Span,
    /// For a request relayed to the leader.
    leader_timeout: Span,
    follower_retries: u8,
    pub targets: Targets,
    /// Whether followers and term changes check the leader's epoch, and a failed leader resigns.
    pub fencing: bool,
    /// Whether an increment that may have been applied is relayed again.
    retry_increments: bool,
}

impl ReplicationRules {
    pub fn read(table: &Table) -> Result<ReplicationRules, Problem> {
        let lir = table.require("lir")?;
        if let Some(kind) = ["flags", "report", "in-sync"].into_iter().find(|kind| lir.is(kind)) {
            return Err(lir
                .problem(format!("`lir = \"{kind}\"` is not modelled for this preset"))
                .help("use `terms` or `none`"));
        }
        let targets = [("published-state", Targets::PublishedState), ("terms", Targets::Terms)];
        Ok(ReplicationRules {
            lir: lir.choice("kind of leader-initiated recovery", &[("none", false), ("terms", true)])?,
            update_timeout: table.require("update_timeout")?.period()?,
            leader_timeout: table.require("leader_timeout")?.period()?,
            follower_retries: table.require("follower_retries")?.whole(0..=100)? as u8,
            targets: table.require("targets")?.choice("choice of targets", &targets)?,
            fencing: table.require("fencing")?.flag()?,
            retry_increments: table.require("retry_increments")?.flag()?,
        })
    }
}

/// Solr waits half a second more before each retry, up to two seconds.
fn retry_pause(retry: u8) -> Span {
    Span::millis(500) * u64::from(retry.min(4))
}
