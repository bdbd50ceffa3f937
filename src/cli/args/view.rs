//! The arguments that say how a capture is shown.

use clap::Args;

#[derive(Debug, Args)]
pub(crate) struct ViewArgs {
    /// Print lines instead of showing a screen; the default when stdout is not a terminal
    #[arg(long)]
    pub(crate) plain: bool,
    /// Also print every packet on the wire, decoded and in hex; implies --plain
    #[arg(short, long)]
    pub(crate) echo: bool,
    /// Like --echo, but also print the packets of gatorscope's own sampler
    #[arg(long)]
    pub(crate) echo_all: bool,
    /// Print JSON lines; implies --plain
    #[arg(long)]
    pub(crate) json: bool,
    /// In plain mode, print every row and every table; -e and -f imply this
    #[arg(long)]
    pub(crate) full: bool,
    /// In plain mode, list the first N rows of each ranking
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub(crate) top: Option<u32>,
    /// How much memory the screens may use for history
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = memory)]
    pub(crate) memory: usize,
    /// Don't use the mouse, so that the terminal can select text
    #[arg(long)]
    pub(crate) no_mouse: bool,
    /// Draw with ASCII only; the default in a locale that is not UTF-8
    #[arg(long)]
    pub(crate) ascii: bool,
    /// Draw charts in block characters, for a font without Braille
    #[arg(long)]
    pub(crate) blocks: bool,
}

fn memory(text: &str) -> Result<usize, &'static str> {
    let size = text
        .parse::<bytesize::ByteSize>()
        .map_err(|_| "expected a size such as 64MiB or 1GB")?;
    usize::try_from(size.0)
        .ok()
        .filter(|size| *size >= 1_000_000)
        .ok_or("the least is 1MB")
}
