//! Handovers of real Arm NN applications, on each release that is installed.

use std::process::Stdio;

use super::{await_keepers, faults, layer_names, marked, watch_inferences};
use crate::support::apps::{TFLITE_APP, app, releases};
use crate::support::*;

#[test]
#[ignore = "needs Arm NN"]
fn a_service_that_started_without_a_host_has_its_layers_named_in_every_console() {
    let scratch = Scratch::new();
    let model = scratch.write("model.tflite", tflite::classifier(8, 10));
    for release in releases() {
        let program = &app(TFLITE_APP, release)[0];
        let launch = [
            "-n",
            &unique_name(),
            "--json",
            "--timeline",
            "--",
            program,
            &model,
        ];
        let launched = summaries(&succeed(&launch));

        // The timeline is asked for by the application or by the consoles. The application never rests,
        // so each handover interrupts an inference.
        for (exec_options, console_options) in
            [(&["--timeline"][..], &[][..]), (&[], &["--timeline"])]
        {
            let name = unique_name();
            let busy = ["--", program, "-n", "100000000", "--pause-ms", "0", &model];
            let arguments = [&["exec", "-n", &name], exec_options, &busy].concat();
            let mut service = Piped::spawn(marked(&name, &arguments).stdout(Stdio::null()));
            let address = gatorscope::net::Address::Padded(name.clone());
            service.complains("a background process will hold");
            eventually("it has connected and loaded", || address.listen().ok());

            for nth in 0..4 {
                let summary = watch_inferences(&name, console_options);
                let case = format!("{release} {exec_options:?} console {nth}");
                // The answer to the selection waits behind a flood of inferences. It can be late, but its values have come.
                let mut faults = faults(&summary);
                faults.retain(|kind| *kind != "no-echo");
                assert_eq!(faults, [""; 0], "{case}");
                assert_eq!(layer_names(&summary), layer_names(&launched[0]), "{case}");
                assert_eq!(items(&summary["networks"]).len(), 1, "{case}");
            }
            assert_eq!(service.child.try_wait().unwrap(), None);
            drop(service);
            await_keepers(&name, 0);
        }
    }
}
