//! `shrink`.

use super::args::ShrinkArgs;
use super::output::{WholeFile, print};
use super::sources::{Program, command, load_one};
use anyhow::{Context, Result, ensure};
use riftsim_reports::write_shrunk;
use riftsim_sim::{Model, SHRUNK_MARK};

pub fn shrink<M: Model>(args: &ShrinkArgs, program: &Program<M>) -> Result<()> {
    let loaded = load_one::<M>("shrink", &args.scenario, &args.setup, program)?;
    let file = WholeFile::create_beside(&args.out, loaded.location())?;
    let existing = std::fs::read(&args.out).unwrap_or_default();
    let existing = String::from_utf8_lossy(&existing);
    // Even a scenario that is half written, and does not parse, names a preset.
    ensure!(
        existing.contains(SHRUNK_MARK) || !existing.contains("preset"),
        "`{}` is a scenario that `shrink` did not write; remove it, or choose another name",
        args.out.display()
    );
    let shrunk = (loaded.scenario.shrink(args.seed, args.invariant.as_deref()))
        .with_context(|| format!("cannot shrink seed {}", args.seed))?;
    file.commit(shrunk.text.as_bytes())?;
    let path = args.out.to_string_lossy();
    let replay = format!("{} --seed {}{}", command("replay", &path), shrunk.seed, args.setup.engine_option());
    print(|out| write_shrunk(out, &shrunk, &path, &replay))
}
