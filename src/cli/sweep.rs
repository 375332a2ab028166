//! `sweep`.

use super::args::{Format, SearchKind, SweepArgs, jobs};
use super::interruption::Interruption;
use super::output::{WholeFile, make_folder, print};
use super::run::progress_bar;
use super::sources::{Program, load_one};
use anyhow::{Result, bail, ensure};
use riftsim_reports::{Sweep, printable};
use riftsim_sim::{Model, Verdict};
use std::ops::ControlFlow;

const CELLS_MAX: usize = 1_000;

pub fn sweep<M: Model>(args: &SweepArgs, program: &Program<M>) -> Result<Verdict> {
    let keys: Vec<_> = args.vary.iter().map(|axis| axis.key.clone()).collect();
    ensure!(
        args.setup.search == SearchKind::Random,
        "a sweep measures rates, which guided search would skew"
    );
    let mut grid = vec![Vec::new()];
    for (index, axis) in args.vary.iter().enumerate() {
        ensure!(axis.key != "seeds", "every row runs the same seeds; choose them with --seeds");
        ensure!(!keys[..index].contains(&axis.key), "--vary names `{}` twice", printable(&axis.key));
        ensure!(grid.len() * axis.values.len() <= CELLS_MAX, "a sweep may have at most {CELLS_MAX} cells");
        let extended = |cell: &Vec<String>| {
            axis.values
                .iter()
                .map(|value| [&cell[..], std::slice::from_ref(value)].concat())
                .collect::<Vec<_>>()
        };
        grid = grid.iter().flat_map(extended).collect();
    }
    let load = |values: &Vec<String>| {
        let varied = keys.iter().zip(values).map(|(key, value)| format!("{key}={value}"));
        let mut setup = args.setup.clone();
        setup.overrides.set.extend(varied);
        Ok(load_one::<M>("sweep", &args.scenario, &setup, program)?.scenario)
    };
    let scenarios = grid.iter().map(load).collect::<Result<Vec<_>>>()?;
    let seeds = match args.seeds.map(|seeds| (seeds.first, seeds.last)) {
        Some((first, Some(last))) => first..=last,
        Some((_, None)) => bail!("a sweep's --seeds needs an end"),
        None => 0..=scenarios[0].seeds() - 1,
    };
    let files = args.out.as_deref().map(|folder| {
        make_folder(folder)?;
        anyhow::Ok([
            WholeFile::create(&folder.join("sweep.csv"))?,
            WholeFile::create(&folder.join("sweep.html"))?,
        ])
    });
    let files = files.transpose()?;

    let runs = (seeds.end() - seeds.start()).saturating_add(1).saturating_mul(grid.len() as u64);
    let progress = progress_bar(scenarios[0].name(), Some(runs));
    let (interruption, mut cells) = (Interruption::watch()?, Vec::new());
    let tick = || {
        progress.inc(1);
        if interruption.has_come() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    for (scenario, values) in scenarios.iter().zip(grid) {
        cells.push(scenario.measure(values, seeds.clone(), jobs(args.jobs), tick));
        if interruption.has_come() {
            break;
        }
    }
    progress.finish_and_clear();

    let sweep =
        Sweep { name: scenarios[0].name().to_owned(), keys, cells, interrupted: interruption.has_come() };
    print(|out| match args.format {
        Format::Text => sweep.write_table(out),
        Format::Json => sweep.write_json(out),
    })?;
    if let Some([csv, html]) = files {
        WholeFile::commit_together([(csv, &sweep.csv()?[..]), (html, sweep.html().as_bytes())])?;
    }
    Ok(if interruption.has_come() { Verdict::Fail } else { Verdict::Pass })
}
