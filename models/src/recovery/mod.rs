//! Bringing a replica back in step: by PeerSync if it missed little, else by a full copy.

mod donor;
mod peer_sync;
mod strategy;

pub use donor::Donor;
pub use peer_sync::{PeerSync, SyncKind};
pub use strategy::Recovery;

use crate::storage::{Doc, Epoch, Fingerprint, Snapshot, Version};
use crate::zookeeper::ZnodeVersion;
use riftsim_sim::{Problem, Span, Table};

/// Requests between replicas. With fencing, one that names an epoch is served only by its leader.
#[derive(Clone, Debug)]
pub enum SyncRequest {
    AreYouLeading,
    /// PrepRecovery: answered once the leader forwards to the asker, who has seen these terms.
    Prepare(Epoch, ZnodeVersion),
    Versions {
        epoch: Option<Epoch>,
        window: usize,
    },
    Updates {
        epoch: Option<Epoch>,
        versions: Vec<Version>,
        fingerprint_up_to: Version,
    },
    Index(Epoch),
    SyncFromMe,
    Recover,
}

#[derive(Clone, Debug)]
pub enum SyncReply {
    Done,
    Declined,
    Leading(Epoch),
    /// Highest first.
    Versions(Vec<Version>, Fingerprint),
    Updates(Vec<Doc>, Fingerprint),
    Index(Snapshot),
}

pub struct RecoveryRules {
    pub num_records_to_keep: usize,
    fingerprint: bool,
    /// PeerSync scans for missing versions oldest first, and stops at one that is too old.
    use_range_versions: bool,
    /// Whether every recovery marks itself in the terms first, even at the highest term.
    pub always_mark: bool,
    stale_state_pause: Span,
    prep_recovery_timeout: Span,
    /// Documents a second.
    copy_rate: u64,
    replay_rate: u64,
}

impl RecoveryRules {
    pub fn read(table: &Table) -> Result<RecoveryRules, Problem> {
        Ok(RecoveryRules {
            num_records_to_keep: table.require("num_records_to_keep")?.whole(1..=10_000_000)? as usize,
            fingerprint: table.require("fingerprint")?.flag()?,
            use_range_versions: table.require("use_range_versions")?.flag()?,
            always_mark: table.require("always_mark")?.flag()?,
            stale_state_pause: table.require("stale_state_pause")?.duration()?,
            prep_recovery_timeout: table.require("prep_recovery_timeout")?.period()?,
            copy_rate: table.require("copy_rate")?.whole(1..=1_000_000_000)?,
            replay_rate: table.require("replay_rate")?.whole(1..=1_000_000_000)?,
        })
    }

    pub fn replay_time(&self, records: u64) -> Span {
        Span::secs(records) / self.replay_rate
    }

    fn copy_time(&self, documents: u64) -> Span {
        Span::secs(documents) / self.copy_rate
    }
}
