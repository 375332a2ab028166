//! The `storage` settings.

use riftsim_sim::{Problem, Span, Table};

/// How far the log is pushed before a write is answered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SyncLevel {
    None,
    Flush,
    Fsync,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Versioning {
    /// From the leader's wall clock.
    Clock,
    /// The leader's epoch, then a sequence number.
    Epoch,
}

#[derive(Clone, Copy)]
pub struct StorageRules {
    pub sync: SyncLevel,
    /// Whether a leader with followers to forward to pushes its own log too.
    pub leader_syncs: bool,
    pub is_shared: bool,
    /// Whether a directory on shared storage has a lock file.
    pub locks: bool,
    pub versions: Versioning,
    /// How many to remember, in memory only. Absent, they are kept and copied like documents.
    pub tombstones: Option<usize>,
    pub auto_commit: Option<Span>,
    /// How many records the log keeps past a commit.
    pub records_kept: usize,
}

impl StorageRules {
    pub fn read(table: &Table, records_kept: usize) -> Result<StorageRules, Problem> {
        let levels = [("none", SyncLevel::None), ("flush", SyncLevel::Flush), ("fsync", SyncLevel::Fsync)];
        let tombstones = table.require("tombstones")?;
        let auto_commit = table.require("auto_commit")?;
        let limit = || tombstones.whole(0..=1_000_000_000).map_err(|problem| problem.help(r#"or "all""#));
        Ok(StorageRules {
            sync: table.require("sync")?.choice("sync level", &levels)?,
            versions: table
                .require("versions")?
                .choice("kind of version", &[("clock", Versioning::Clock), ("epoch", Versioning::Epoch)])?,
            tombstones: if tombstones.is("all") { None } else { Some(limit()? as usize) },
            leader_syncs: table.require("leader_syncs")?.flag()?,
            is_shared: table.require("shared")?.flag()?,
            locks: table.require("lock_type")?.choice("lock type", &[("hdfs", true), ("none", false)])?,
            auto_commit: if auto_commit.is("off") { None } else { Some(auto_commit.period()?) },
            records_kept,
        })
    }
}
