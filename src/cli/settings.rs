//! From the options that several subcommands share to the engine's settings.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use super::args::{ExplainArgs, ExportArgs, FormArgs, LiveArgs, PartArgs};
use super::{Failure, config};
use crate::capture::is_terminal;
use crate::engine::Settings;
use crate::export::{Form, Format};
use crate::model::CountedPart;
use crate::script::{self, Pattern};
use crate::wire::tflite::{Model, ModelError};

/// FlatBuffers offsets cannot reach beyond 2 GiB. A larger model has only weights after that, which we never read.
const LARGEST_MODEL: u64 = 2 << 30;

impl PartArgs {
    pub(super) fn part(&self) -> Result<CountedPart, Failure> {
        if let (Some(from), Some(to)) = (self.from, self.to)
            && from > to
        {
            return Err(Failure::Usage(
                "--from is after --to, which leaves nothing".into(),
            ));
        }
        Ok(CountedPart {
            skip: self.skip,
            from: self.from,
            to: self.to,
            origin: None,
        })
    }
}

impl ExplainArgs {
    /// Reads the files that are named.
    pub(super) fn settings(&self, part: CountedPart) -> Result<Settings, Failure> {
        let mut models = Vec::new();
        for path in &self.model {
            let model = read_model(path)
                .map_err(|why| Failure::Failed(format!("cannot use {}: {why}", path.display())))?;
            models.push(Arc::new(model));
        }
        for folder in &self.symbols {
            if let Err(why) = folder.read_dir() {
                return Err(Failure::Failed(format!(
                    "cannot look for symbols in {}: {why}",
                    folder.display()
                )));
            }
        }
        // A model from a settings file is tried on every capture, so it is no error if it fits nothing.
        let (models, recorded_models) = match config::is_from_file("model") {
            true => (Vec::new(), models),
            false => (models, Vec::new()),
        };
        Ok(Settings {
            part,
            models,
            recorded_models,
            symbols: self.symbols.clone(),
        })
    }
}

fn read_model(path: &Path) -> Result<Model, Box<dyn std::error::Error>> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let file = File::open(path)?;
    let mut bytes = Vec::new();
    // Check the first 8 bytes, so that a large file that is not a model is never read whole.
    (&file).take(8).read_to_end(&mut bytes)?;
    if Model::parse(&name, &bytes) != Err(ModelError::NotAModel) {
        file.take(LARGEST_MODEL).read_to_end(&mut bytes)?;
    }
    Ok(Model::parse(&name, &bytes)?)
}

impl LiveArgs {
    /// What `--select` names, with its sets expanded. Counters from a settings file need not all exist.
    pub(super) fn selection(&self) -> Result<Vec<Pattern>, Failure> {
        let patterns = script::expand_sets(&self.select);
        let patterns = patterns.map_err(|why| Failure::Usage(format!("--select {why}")))?;
        if config::is_from_file("select") {
            return Ok(patterns.into_iter().map(Pattern::into_optional).collect());
        }
        Ok(patterns)
    }
}

impl ExportArgs {
    /// The format to write, if the other options suit it.
    pub(super) fn checked_format(&self) -> Result<Format, Failure> {
        let format = Format::for_output(&self.output, self.format);
        let format = format.map_err(|why| Failure::Usage(why.to_string()))?;

        let why = if format.holds_packets() && !self.input.part.part()?.is_whole() {
            let format = format.name();
            format!("{format} holds packets, which --skip, --from and --to cannot cut")
        } else if self.capture.is_some() && format != Format::Apc {
            "--capture is only for an .apc folder".into()
        } else if format.is_binary() && is_terminal(&self.output) {
            "that format is binary, so it is not written to a terminal".into()
        } else {
            return Ok(format);
        };
        Err(Failure::Usage(why))
    }
}

impl FormArgs {
    pub(super) fn form(&self) -> Form {
        match (self.json, self.markdown) {
            (true, _) => Form::Json,
            (_, true) => Form::Markdown,
            _ => Form::Text,
        }
    }

    pub(super) fn top(&self) -> Option<usize> {
        self.top.map(|top| top as usize)
    }
}
