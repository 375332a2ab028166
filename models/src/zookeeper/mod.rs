//! ZooKeeper: the ensemble as one node, a client session, and the queue recipe for elections.

mod protocol;
mod queue;
mod server;
mod session;
mod tree;

pub use protocol::{
    Data, Folder, Name, Packet, Path, Response, SessionId, Watch, Write, Znode, ZnodeVersion,
};
pub use queue::{Head, Queue};
pub use server::{Ensemble, Server};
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
        // The real server grants a timeout of 2 to 20 ticks, whatever the client asks for.
        let session_timeout =
            table.require("session_timeout")?.period()?.clamp(tick_time * 2, tick_time * 20);
        Ok(ZooKeeperRules { session_timeout, tick_time })
    }
}
