//! A SolrCloud data node: the routers that join the layers, and the cluster state they share.

mod coordination;
mod core;
mod env;
mod facts;
mod failover;
mod node;
mod operator;
mod overseer;
mod placement;
mod replica;
mod requests;
mod rules;
mod state;
mod wait;

pub use self::core::{Core, Leadership, Rank, RankSet, SyncWaiter, Synced};
pub use env::{Env, ReplicaEvent};
pub use node::{DataDisk, DataNode, Services};
pub use operator::Command;
pub use rules::{Linkage, Rules};
pub use state::{ClusterState, Listing, ReplicaState, ReplicaType, StateChange};
pub use wait::{Waiter, Wake};
