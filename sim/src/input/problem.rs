//! What is wrong with an input, and where.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// A scenario file, a preset or one `--set`.
#[derive(Debug)]
pub(super) struct Source {
    pub name: String,
    pub text: String,
}

#[derive(Clone, Debug)]
pub(super) struct Place {
    pub source: Arc<Source>,
    pub bytes: Range<usize>,
}

impl Place {
    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem { message: message.into(), help: None, place: self.clone() }
    }

    pub fn line(&self) -> usize {
        self.source.text[..self.bytes.start].matches('\n').count() + 1
    }
}

/// A fault in a scenario. It prints with the offending line.
#[derive(Debug)]
pub struct Problem {
    message: String,
    help: Option<String>,
    place: Place,
}

impl Problem {
    pub fn help(self, help: impl Into<String>) -> Problem {
        Problem { help: Some(help.into()), ..self }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Place { source, bytes } = &self.place;
        let snippet = Snippet::source(&source.text)
            .path(&source.name)
            .annotation(AnnotationKind::Primary.span(bytes.clone()));
        let help = self.help.iter().map(|help| Level::HELP.message(help));
        let report = Level::ERROR.primary_title(&self.message).element(snippet).elements(help);
        f.write_str(&Renderer::plain().render(&[report]))
    }
}

impl std::error::Error for Problem {}

/// The valid name most like `typed`, and how alike they are, from 0 to 1.
pub(crate) fn nearest<'a>(typed: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<(&'a str, f64)> {
    let typed: String = typed.to_lowercase().chars().take(100).collect();
    let scored = valid.into_iter().map(|name| {
        let likeness =
            strsim::jaro_winkler(&typed, name) + strsim::normalized_damerau_levenshtein(&typed, name);
        // A wrong letter is likelier than an extra one.
        (name, likeness / 2.0 + if name.len() == typed.len() { 0.03 } else { 0.0 })
    });
    scored.reduce(|best, other| if other.1 > best.1 { other } else { best })
}

/// Names the nearest valid name, and the others when they are few.
pub fn suggest<'a>(typed: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let valid: Vec<_> = valid.into_iter().collect();
    match (nearest(typed, valid.iter().copied()), valid.len()) {
        (None, _) => "nothing is valid here".to_owned(),
        (Some((best, _)), 2..=24) => format!("did you mean `{best}`? Valid here: {}", valid.join(", ")),
        (Some((best, _)), _) => format!("did you mean `{best}`?"),
    }
}
