//! The command line, for any model.

mod args;
mod browse;
mod interruption;
mod merge;
mod output;
mod replay;
mod run;
mod shrink;
mod sources;
mod sweep;

pub use sources::Bundled;
pub(crate) use {args::jobs, sources::quote};

use args::{Cli, Command};
use clap::Parser;
use riftsim_sim::{Model, Problem, Verdict};
use sources::Program;
use std::io::Write;
use std::process::ExitCode;

/// Runs the `riftsim` command line with the model `M`.
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     riftsim::main::<riftsim::Clusters>()
/// }
/// ```
pub fn main<M: Model>() -> ExitCode {
    main_with::<M>(Vec::new())
}

/// Like [`main`], with scenarios that can be run by name.
pub fn main_with<M: Model>(bundle: Vec<Bundled>) -> ExitCode {
    execute::<M>(Program { bundle, prepare: Box::new(|scenario| scenario) })
}

/// Like [`main`], with `client` [in every run](riftsim_sim::Scenario::with_client).
///
/// ```no_run
/// fn main() -> std::process::ExitCode {
///     riftsim::main_with_client::<riftsim::Clusters, _>(|cluster| async move { _ = cluster.write(1).await })
/// }
/// ```
#[cfg(madsim)]
pub fn main_with_client<M: Model, Work: Future<Output = ()> + 'static>(
    client: impl Fn(riftsim_sim::Cluster) -> Work + Clone + Send + Sync + 'static,
) -> ExitCode {
    execute::<M>(Program {
        bundle: Vec::new(),
        prepare: Box::new(move |scenario| scenario.with_client(client.clone())),
    })
}

fn execute<M: Model>(mut program: Program<M>) -> ExitCode {
    program.bundle.sort_by(|one, other| one.name.cmp(&other.name));
    let passed = |()| Verdict::Pass;
    let verdict = match Cli::parse().command {
        Command::Run(args) => run::run::<M>(&args, &program),
        Command::Replay(args) => replay::replay::<M>(&args, &program),
        Command::Shrink(args) => shrink::shrink::<M>(&args, &program).map(passed),
        Command::Sweep(args) => sweep::sweep::<M>(&args, &program),
        Command::Merge(args) => merge::merge(&args, &program),
        Command::Schema { markdown } => browse::schema(markdown, &program).map(passed),
        Command::Completions { shell } => browse::completions(shell).map(passed),
        Command::List => browse::list::<M>(&program.bundle).map(passed),
        Command::Show { name } => browse::show::<M>(&name, &program.bundle).map(passed),
        Command::Validate { scenarios, overrides } => {
            browse::validate::<M>(&scenarios, overrides, &program).map(passed)
        }
    };
    match verdict {
        Ok(Verdict::Pass) => ExitCode::SUCCESS,
        Ok(Verdict::Fail) => ExitCode::from(1),
        Err(error) => {
            // `eprintln!` would panic on a closed pipe.
            _ = writeln!(
                std::io::stderr(),
                "{}{error:#}",
                if error.is::<Problem>() { "" } else { "error: " }
            );
            ExitCode::from(2)
        }
    }
}
