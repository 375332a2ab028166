//! A client that sends each operation to one data node, chosen at random.

use crate::Ctx;
use crate::replication::{Answer, Request};
use crate::wire::Reply;
use riftsim_sim::{CallError, NodeId, Operation, OperationId, Outcome};
use std::sync::Arc;

#[derive(Clone)]
pub struct Client {
    data_nodes: Arc<[NodeId]>,
}

impl Client {
    pub fn new(data_nodes: &[NodeId]) -> Client {
        Client { data_nodes: data_nodes.into() }
    }

    pub fn send(&self, Operation { id, verb, key, via, timeout }: Operation, ctx: &mut Ctx) {
        let node = via.or_else(|| ctx.random().pick(&self.data_nodes)).expect("a site has a data node");
        ctx.call(node, Request::Client { verb, key, operation: id }, timeout, id);
    }

    pub fn on_reply(operation: OperationId, reply: Result<Reply, CallError>, ctx: &mut Ctx) {
        let outcome = match Answer::of(reply) {
            Answer::Done => Outcome::Acknowledged,
            Answer::Found(value) => Outcome::Found(value),
            Answer::Unavailable => Outcome::Refused,
            Answer::Interrupted | Answer::Lost => Outcome::Unknown,
        };
        ctx.finish(operation, outcome);
    }
}
