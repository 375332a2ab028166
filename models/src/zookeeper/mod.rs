//! ZooKeeper: the ensemble as one node, a client session, and the queue recipe for elections.

#[cfg(test)]
mod conformance;
mod ensemble;
mod protocol;
mod queue;
mod server;
mod session;
mod tree;

pub use ensemble::Ensemble;
pub use protocol::{
    Data, Folder, Name, Packet, Path, Response, SessionId, Watch, Write, Znode, ZnodeVersion,
};
pub use queue::{Head, Queue};
pub use server::Server;
pub use session::{Awaiter, Session, SessionEvent};

use riftsim_sim::{Problem, Span, Table};

#[derive(Clone, Copy)]
pub struct ZooKeeperRules {
    pub session_timeout: Span,
    pub tick_time: Span,
}

impl ZooKeeperRules {
    pub fn read(table: &Table) -> Result<ZooKeeperRules, Problem> {
        let tick_time = table.require("tick_time")?.period()?;
        let session_timeout = granted_timeout(table.require("session_timeout")?.period()?, tick_time);
        Ok(ZooKeeperRules { session_timeout, tick_time })
    }
}

/// The server grants a timeout of 2 to 20 ticks, whatever the client asks for.
fn granted_timeout(asked: Span, tick_time: Span) -> Span {
    asked.clamp(tick_time * 2, tick_time * 20)
}
