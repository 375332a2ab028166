use include_dir::{Dir, include_dir};

static SCENARIOS: Dir = include_dir!("$CARGO_MANIFEST_DIR/scenarios");

fn main() -> std::process::ExitCode {
    let files = SCENARIOS.dirs().flat_map(Dir::files).map(|file| riftsim::Bundled {
        name: file.path().with_extension("").to_string_lossy().into_owned(),
        text: file.contents_utf8().expect("scenario files are UTF-8"),
    });
    riftsim::main_with::<riftsim::Clusters>(files.collect())
}
