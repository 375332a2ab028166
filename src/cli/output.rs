//! Standard output, and the files that commands write.

use super::merge::{Manifest, SHARD_FILE};
use anyhow::{Context, Result, ensure};
use riftsim_reports::{Exhibit, RunsCsv, StoredRows, junit_xml, report_html, text_of, write_json};
use riftsim_sim::{Run, Summary};
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Seek, StdoutLock, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use tempfile::NamedTempFile;
use xxhash_rust::xxh3::Xxh3;

/// A reader that has seen enough, like `head`, changes neither the work nor the exit code.
pub fn print(write: impl FnOnce(&mut BufWriter<StdoutLock>) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(error).context("cannot write to standard output")
        }
        _ => Ok(()),
    }
}

/// A file that takes its name only when complete, so an interrupted command spoils nothing.
/// Creating it first reports a bad path before the work is done.
pub struct WholeFile {
    path: PathBuf,
    /// It has no name, so that a command that is killed leaves nothing behind.
    draft: File,
}

fn complaint(path: &Path) -> String {
    format!("cannot write results to `{}`", path.display())
}

pub fn make_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).with_context(|| complaint(path))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

impl WholeFile {
    pub fn create(path: &Path) -> Result<WholeFile> {
        let is_replaceable = fs::metadata(path).map_or(true, |existing| existing.is_file());
        ensure!(is_replaceable, "{}: it is not an ordinary file", complaint(path));
        let draft = tempfile::tempfile_in(folder_of(path)).with_context(|| complaint(path))?;
        Ok(WholeFile { path: path.to_owned(), draft })
    }

    /// Like [`Self::create`], but refuses to take the place of `input`.
    pub fn create_beside(path: &Path, input: &Path) -> Result<WholeFile> {
        ensure!(!is_same_file(path, input), "{}: it is the scenario itself", complaint(path));
        WholeFile::create(path)
    }

    /// Adds `rest` to whatever has been written, and gives the file its name.
    pub fn commit(self, rest: &[u8]) -> Result<()> {
        WholeFile::commit_together([(self, rest)])
    }

    /// None takes its name until all are written, so a full disk leaves no new file beside old ones.
    pub fn commit_together<'a>(files: impl IntoIterator<Item = (WholeFile, &'a [u8])>) -> Result<()> {
        let written = files.into_iter().map(|(mut file, rest)| {
            Ok((file.write_out(rest).with_context(|| complaint(&file.path))?, file.path))
        });
        for (named, path) in written.collect::<Result<Vec<_>>>()? {
            named.persist(&path).with_context(|| complaint(&path))?;
        }
        Ok(())
    }

    fn write_out(&mut self, rest: &[u8]) -> io::Result<NamedTempFile> {
        // Made as any other file is, so that it gets the usual permissions.
        let mut named = tempfile::Builder::new()
            .prefix(".riftsim-")
            .make_in(folder_of(&self.path), |path| File::create_new(path))?;
        self.draft.rewind()?;
        io::copy(&mut self.draft, &mut named)?;
        named.write_all(rest)?;
        Ok(named)
    }
}

pub fn is_same_file(one: &Path, other: &Path) -> bool {
    fs::canonicalize(one).is_ok_and(|one| fs::canonicalize(other).is_ok_and(|other| one == other))
}

const CSV_FILES: [&str; 2] = ["runs.csv", "links.csv"];

pub struct ResultFolder {
    path: PathBuf,
    files: Vec<WholeFile>,
    pub runs: RunsCsv<File>,
    pub exhibits: Vec<Exhibit>,
}

impl ResultFolder {
    pub fn create(path: &Path) -> Result<ResultFolder> {
        make_folder(path)?;
        let names = CSV_FILES.into_iter().chain(["summary.json", "junit.xml", "report.html"]);
        let files = names.map(|name| WholeFile::create(&path.join(name))).collect::<Result<Vec<_>>>()?;
        let stream = |file: &WholeFile| file.draft.try_clone().with_context(|| complaint(path));
        let runs = RunsCsv::new(stream(&files[0])?, stream(&files[1])?);
        Ok(ResultFolder { path: path.to_owned(), files, runs, exhibits: Vec::new() })
    }

    /// Those of a folder that an earlier command wrote.
    pub fn rows_of(path: &Path) -> StoredRows {
        StoredRows::new(CSV_FILES.map(|name| path.join(name)))
    }

    /// A hash of the CSV files in a folder, by which `merge` knows that they came whole.
    pub fn hash_rows(path: &Path) -> Result<u64> {
        let mut hash = Xxh3::new();
        for name in CSV_FILES {
            let hashed = File::open(path.join(name)).and_then(|mut file| io::copy(&mut file, &mut hash));
            hashed.with_context(|| format!("cannot read its {name}"))?;
        }
        Ok(hash.digest())
    }

    pub fn add(&mut self, scenario: &str, run: &Run) -> Result<()> {
        self.runs.add(scenario, run).with_context(|| complaint(&self.path))
    }

    pub fn finish(mut self, summaries: &[Summary], wall: Duration, manifest: Option<Manifest>) -> Result<()> {
        self.runs.flush().with_context(|| complaint(&self.path))?;
        let json = text_of(|out| write_json(out, summaries, wall, None));
        let rests = ["", "", &json, &junit_xml(summaries, wall), &report_html(summaries, &self.exhibits)];
        WholeFile::commit_together(self.files.into_iter().zip(rests.map(str::as_bytes)))?;
        let shard_file = self.path.join(SHARD_FILE);
        match manifest {
            Some(manifest) => {
                WholeFile::create(&shard_file)?.commit(&manifest.to_bytes(Self::hash_rows(&self.path)?)?)
            }
            // An earlier shard's would no longer fit the files beside it.
            None if shard_file.exists() => {
                fs::remove_file(&shard_file).with_context(|| complaint(&shard_file))
            }
            None => Ok(()),
        }
    }
}
