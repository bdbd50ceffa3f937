//! Each way in which errands can end, and what then becomes of the user's configuration.

use super::*;

const THEIRS: &[u8] = b"theirs";
const OURS: &[u8] = b"ours";
const NOW: Arrival = Arrival(1_000);

fn bye() -> Vec<u8> {
    message(live::DISCONNECT, &[])
}

fn connect(errands: &mut Errands) {
    assert!(errands.dial_at().is_some(), "no errand waits");
    errands.dialled();
    errands.connected();
}

fn close(errands: &mut Errands) {
    errands.disconnected(Ending::AsAsked, false, NOW);
}

fn lose(errands: &mut Errands, may_be_restarting: bool) {
    errands.disconnected(Ending::Failure("lost".into()), may_be_restarting, NOW);
}

fn survey(errands: &mut Errands, configuration: &[u8]) {
    connect(errands);
    errands.found_configuration(configuration);
    while errands.next_command() != bye() {}
    close(errands);
}

/// Expects a whole connection that delivers this document.
fn deliver(errands: &mut Errands, xml: &[u8]) {
    connect(errands);
    assert_eq!(errands.next_command(), message(live::DELIVER, xml));
    assert_eq!(errands.next_command(), bye());
    close(errands);
}

fn selected() -> Errands {
    let mut errands = Errands::default();
    assert!(!errands.can_restore());
    survey(&mut errands, THEIRS);
    errands.change([
        Errand::Configure(OURS.into()),
        Errand::Capture(b"session".into()),
    ]);
    errands
}

fn configured() -> Errands {
    let mut errands = selected();
    deliver(&mut errands, OURS);
    errands
}

fn capturing() -> Errands {
    let mut errands = configured();
    connect(&mut errands);
    errands.next_command();
    errands.next_command();
    assert_eq!(errands.next_command(), message(live::START, &[]));
    errands
}

fn assert_restores(mut errands: Errands) {
    deliver(&mut errands, THEIRS);
    assert_eq!(errands.pending(), None);

    errands.leave();
    assert_eq!(errands.pending(), None, "it is restored only once");
}

#[test]
fn leaving_a_capture_stops_it_and_restores() {
    let mut errands = capturing();
    errands.send(message(live::PING, &[]));
    assert_eq!(
        errands.next_capture_command(),
        Some(message(live::PING, &[]))
    );
    assert_eq!(errands.next_capture_command(), None);

    errands.leave();
    assert_eq!(
        errands.next_capture_command(),
        Some(message(live::STOP, &[]))
    );
    close(&mut errands);
    assert_restores(errands);
}

#[test]
fn leaving_restores_however_the_capture_ended() {
    for (ending, result) in [
        (Ending::AsAsked, Progress::Steady),
        (Ending::ByItself, Progress::Ended),
        (
            Ending::Failure("lost".into()),
            Progress::Failed("lost".into()),
        ),
    ] {
        let mut errands = capturing();
        errands.disconnected(ending, true, NOW);
        assert_eq!(*errands.result(), result);

        errands.leave();
        assert_restores(errands);
    }
}

#[test]
fn a_configuration_that_was_sent_but_never_acknowledged_is_restored() {
    let mut errands = selected();
    connect(&mut errands);
    errands.next_command();
    errands.leave();
    lose(&mut errands, false);
    assert_restores(errands);
}

#[test]
fn leaving_before_ours_is_sent_restores_nothing() {
    let mut errands = selected();
    connect(&mut errands);
    errands.leave();
    assert_eq!(errands.next_command(), bye());
    close(&mut errands);

    errands.leave();
    assert_eq!(errands.pending(), None);
}

#[test]
fn a_dial_for_the_capture_is_used_to_restore() {
    let mut errands = configured();
    errands.dialled();
    errands.leave();
    errands.connected();
    assert_eq!(errands.next_command(), message(live::DELIVER, THEIRS));
}

#[test]
fn a_later_survey_does_not_take_ours_for_the_original() {
    let mut errands = configured();
    errands.change([]);
    errands.survey();
    survey(&mut errands, OURS);
    errands.leave();
    assert_restores(errands);
}

#[test]
fn a_restore_is_tried_again_while_gatord_restarts() {
    let mut errands = configured();
    errands.leave();
    errands.dialled();
    lose(&mut errands, true);
    assert_eq!(errands.dial_at(), Some(NOW.plus(REDIAL)));

    connect(&mut errands);
    errands.next_command();
    errands.leave();
    lose(&mut errands, true);
    assert_restores(errands);
}

#[test]
fn a_restore_that_fails_says_so_and_is_still_owed() {
    for connects in [false, true] {
        let mut errands = configured();
        errands.leave();
        errands.dialled();
        if connects {
            errands.connected();
            errands.next_command();
        }
        lose(&mut errands, false);

        let why = "lost; its configuration.xml still holds our counters";
        assert_eq!(*errands.result(), Progress::Failed(why.into()));
        assert_eq!(errands.pending(), None);

        errands.leave();
        assert_restores(errands);
    }
}

#[test]
fn a_cancelled_errand_is_not_tried_again() {
    let mut errands = selected();
    connect(&mut errands);
    errands.change([]);
    lose(&mut errands, true);
    assert_eq!(errands.pending(), None);
    assert_eq!(*errands.result(), Progress::Steady);
}
