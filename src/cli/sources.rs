//! Finding the scenarios that the command line names.

use super::args::{EngineKind, SearchKind, Setup};
use anyhow::{Context, Result, bail};
use riftsim_sim::{Engine, Model, Scenario, suggest};
use std::io::Read;
use std::path::Path;
use walkdir::WalkDir;

const FILE_BYTES_MAX: u64 = 1 << 20;

/// A scenario built into the program, under a name like `solr/without-lir`.
pub struct Bundled {
    pub name: String,
    pub text: &'static str,
}

/// What the program brings to the command line.
pub struct Program<M> {
    pub bundle: Vec<Bundled>,
    /// Applied to each scenario as it is read.
    pub prepare: Box<dyn Fn(Scenario<M>) -> Scenario<M>>,
}

#[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Source {
    location: String,
    text: String,
}

impl Source {
    pub fn load<M: Model>(self, setup: &Setup, program: &Program<M>) -> Result<Loaded<M>> {
        let mut scenario =
            (program.prepare)(Scenario::parse(&self.location, &self.text, &setup.overrides.set)?);
        if let Some(engine) = setup.engine {
            scenario = scenario.with_engine(engine.into())?;
        }
        if setup.search == SearchKind::Guided && scenario.engine() == Engine::Madsim {
            bail!("guided search needs snapshots, which only the native engine can take");
        }
        Ok(Loaded {
            scenario: scenario.with_search(setup.search.into()),
            source: self,
            options: setup.options(),
        })
    }
}

pub struct Loaded<M> {
    pub scenario: Scenario<M>,
    pub source: Source,
    /// What a command must repeat for a seed to mean the same run.
    options: String,
}

impl Setup {
    pub fn engine_option(&self) -> &'static str {
        if self.engine == Some(EngineKind::Madsim) { " --engine madsim" } else { "" }
    }

    pub fn options(&self) -> String {
        let overrides: String =
            self.overrides.set.iter().map(|assignment| format!(" --set {}", quote(assignment))).collect();
        let search = if self.search == SearchKind::Guided { " --search guided" } else { "" };
        format!("{overrides}{}{search}", self.engine_option())
    }
}

impl<M> Loaded<M> {
    /// Its path, or its bundled name.
    pub fn location(&self) -> &Path {
        Path::new(&self.source.location)
    }

    pub fn replay_command(&self, seed: u64) -> String {
        format!("{} --seed {seed}{}", command("replay", &self.source.location), self.options)
    }
}

/// The bundled scenarios with this name, in this folder, or with this name in any folder.
pub fn find_bundled<'a>(bundle: &'a [Bundled], typed: &str) -> Vec<&'a Bundled> {
    let typed = typed.trim_end_matches('/').trim_end_matches(".toml");
    let matches = |name: &str| name == typed || name.split('/').any(|part| part == typed);
    bundle.iter().filter(|bundled| matches(&bundled.name)).collect()
}

/// Reads every scenario, so that a bad one stops the command before anything runs.
pub fn load<M: Model>(arguments: &[String], setup: &Setup, program: &Program<M>) -> Result<Vec<Loaded<M>>> {
    let mut loaded = Vec::new();
    for argument in arguments {
        for (location, text) in texts::<M>(argument, &program.bundle)? {
            loaded.push(Source { location, text }.load(setup, program)?);
        }
    }
    Ok(loaded)
}

/// For a command that takes exactly one.
pub fn load_one<M: Model>(
    verb: &str,
    argument: &str,
    setup: &Setup,
    program: &Program<M>,
) -> Result<Loaded<M>> {
    match <[_; 1]>::try_from(load(&[argument.to_owned()], setup, program)?) {
        Ok([only]) => Ok(only),
        Err(several) => bail!("`{argument}` names {} scenarios, and {verb} takes one", several.len()),
    }
}

fn texts<M: Model>(argument: &str, bundle: &[Bundled]) -> Result<Vec<(String, String)>> {
    if Path::new(argument).is_dir() {
        return folder(argument);
    }
    // A mistyped path must not quietly run a bundled scenario in the file's place.
    let bundled = if argument.ends_with(".toml") { Vec::new() } else { find_bundled(bundle, argument) };
    if Path::new(argument).exists() {
        Ok(vec![(argument.to_owned(), read(argument)?)])
    } else if bundled.is_empty() && M::PRESETS.iter().any(|preset| preset.name == argument) {
        bail!(
            "`{argument}` is a preset, for a scenario to name\n  = help: `list` names the bundled scenarios"
        )
    } else if bundled.is_empty() {
        let help = suggest(argument, bundle.iter().map(|bundled| bundled.name.as_str()));
        bail!("`{argument}` is not a file, a folder or a bundled scenario\n  = help: {help}")
    } else {
        Ok(bundled.into_iter().map(|bundled| (bundled.name.clone(), bundled.text.to_owned())).collect())
    }
}

pub fn is_scenario_name(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

fn folder(path: &str) -> Result<Vec<(String, String)>> {
    let is_visible = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let mut files = Vec::new();
    for entry in
        WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_visible)
    {
        let entry = entry?;
        if entry.file_type().is_file() && is_scenario_name(entry.path()) {
            let file = entry.path().to_string_lossy();
            files.push((file.to_string(), read(&file)?));
        }
    }
    if files.is_empty() {
        bail!("the folder `{path}` has no .toml files");
    }
    Ok(files)
}

fn read(path: &str) -> Result<String> {
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path);
    file.and_then(|file| file.take(FILE_BYTES_MAX + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read `{path}`"))?;
    if bytes.len() as u64 > FILE_BYTES_MAX {
        bail!("`{path}` is larger than 1 MiB, the most that a scenario may be");
    }
    String::from_utf8(bytes).with_context(|| format!("`{path}` must be saved as UTF-8"))
}

pub fn program_name() -> String {
    let program = std::env::args_os().next().unwrap_or_default();
    Path::new(&program).file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The start of a command about a scenario, to be pasted into a shell.
pub fn command(verb: &str, location: &str) -> String {
    let location = if location.starts_with('-') { format!("./{location}") } else { location.to_owned() };
    format!("{} {verb} {}", quote(&program_name()), quote(&location))
}

/// A control character would drive the terminal even within quotes, so it is spelt out.
pub fn quote(word: &str) -> String {
    match shlex::try_quote(word) {
        Ok(quoted) if !word.contains(char::is_control) => quoted.into_owned(),
        _ => format!("$'{}'", word.as_bytes().escape_ascii()),
    }
}
