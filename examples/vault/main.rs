//! A toy model with the whole command line:
//!
//!     cargo run --example vault -- run examples/vault/chaos.toml --set sites.east.bug=ack-before-sync

mod model;

fn main() -> std::process::ExitCode {
    riftsim::main::<model::Toy>()
}
