//! The thin binary: a crash report that can be read, and then the library.

use std::process::ExitCode;

fn main() -> color_eyre::Result<ExitCode> {
    let (report_panic, report_error) = color_eyre::config::HookBuilder::default()
        .display_env_section(false)
        .into_hooks();
    report_error.install()?;
    let report_panic = report_panic.into_panic_hook();
    std::panic::set_hook(Box::new(move |panic| {
        gatorscope::ui::restore_terminal();
        report_panic(panic);
    }));
    Ok(gatorscope::cli::run())
}
