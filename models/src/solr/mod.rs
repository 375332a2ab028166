//! A SolrCloud data node: the routers that join the layers, and the cluster state they share.

mod core;
mod env;
mod facts;
mod node;
mod overseer;
mod replica;
mod requests;
mod rules;
mod state;
mod wait;

pub use self::core::{Core, Leadership, Rank, RankSet};
pub use env::{Env, ReplicaEvent};
pub use node::{DataDisk, DataNode};
pub use rules::Rules;
pub use state::{ClusterState, ReplicaState, StateChange};
pub use wait::{Waiter, Wake};
