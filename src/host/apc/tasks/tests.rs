//! Each way in which tasks can end, and what then becomes of the user's configuration.

use super::*;

const THEIRS: &[u8] = b"theirs";
const OURS: &[u8] = b"ours";
const NOW: Arrival = Arrival(1_000);

fn bye() -> Vec<u8> {
    message(live::DISCONNECT, &[])
}

fn connect(tasks: &mut GatordTasks) {
    assert!(tasks.dial_at().is_some(), "no task waits");
    tasks.dialled();
    tasks.connected();
}

fn close(tasks: &mut GatordTasks) {
    tasks.disconnected(Ending::AsAsked, false, NOW);
}

fn lose(tasks: &mut GatordTasks, may_be_restarting: bool) {
    tasks.disconnected(Ending::Failure("lost".into()), may_be_restarting, NOW);
}

fn list(tasks: &mut GatordTasks, configuration: &[u8]) {
    connect(tasks);
    tasks.found_configuration(configuration);
    while tasks.next_command() != bye() {}
    close(tasks);
}

/// Expects a whole connection that delivers this document.
fn deliver(tasks: &mut GatordTasks, xml: &[u8]) {
    connect(tasks);
    assert_eq!(tasks.next_command(), message(live::DELIVER, xml));
    assert_eq!(tasks.next_command(), bye());
    close(tasks);
}

fn selected() -> GatordTasks {
    let mut tasks = GatordTasks::default();
    assert!(!tasks.can_restore());
    list(&mut tasks, THEIRS);
    tasks.change([
        GatordTask::Configure(OURS.into()),
        GatordTask::Capture(b"session".into()),
    ]);
    tasks
}

fn configured() -> GatordTasks {
    let mut tasks = selected();
    deliver(&mut tasks, OURS);
    tasks
}

fn capturing() -> GatordTasks {
    let mut tasks = configured();
    connect(&mut tasks);
    tasks.next_command();
    tasks.next_command();
    assert_eq!(tasks.next_command(), message(live::START, &[]));
    tasks
}

fn assert_restores(mut tasks: GatordTasks) {
    deliver(&mut tasks, THEIRS);
    assert_eq!(tasks.pending(), None);

    tasks.leave();
    assert_eq!(tasks.pending(), None, "it is restored only once");
}

#[test]
fn leaving_a_capture_stops_it_and_restores() {
    let mut tasks = capturing();
    tasks.send(message(live::PING, &[]));
    assert_eq!(tasks.next_capture_command(), Some(message(live::PING, &[])));
    assert_eq!(tasks.next_capture_command(), None);

    tasks.leave();
    assert_eq!(tasks.next_capture_command(), Some(message(live::STOP, &[])));
    close(&mut tasks);
    assert_restores(tasks);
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
        let mut tasks = capturing();
        tasks.disconnected(ending, true, NOW);
        assert_eq!(*tasks.result(), result);

        tasks.leave();
        assert_restores(tasks);
    }
}

#[test]
fn a_configuration_that_was_sent_but_never_acknowledged_is_restored() {
    let mut tasks = selected();
    connect(&mut tasks);
    tasks.next_command();
    tasks.leave();
    lose(&mut tasks, false);
    assert_restores(tasks);
}

#[test]
fn leaving_before_ours_is_sent_restores_nothing() {
    let mut tasks = selected();
    connect(&mut tasks);
    tasks.leave();
    assert_eq!(tasks.next_command(), bye());
    close(&mut tasks);

    tasks.leave();
    assert_eq!(tasks.pending(), None);
}

#[test]
fn a_dial_for_the_capture_is_used_to_restore() {
    let mut tasks = configured();
    tasks.dialled();
    tasks.leave();
    tasks.connected();
    assert_eq!(tasks.next_command(), message(live::DELIVER, THEIRS));
}

#[test]
fn a_later_listing_does_not_take_ours_for_the_original() {
    let mut tasks = configured();
    tasks.change([]);
    tasks.list();
    list(&mut tasks, OURS);
    tasks.leave();
    assert_restores(tasks);
}

#[test]
fn a_restore_is_tried_again_while_gatord_restarts() {
    let mut tasks = configured();
    tasks.leave();
    tasks.dialled();
    lose(&mut tasks, true);
    assert_eq!(tasks.dial_at(), Some(NOW.plus(REDIAL)));

    connect(&mut tasks);
    tasks.next_command();
    tasks.leave();
    lose(&mut tasks, true);
    assert_restores(tasks);
}

#[test]
fn a_restore_that_fails_says_so_and_is_still_owed() {
    for connects in [false, true] {
        let mut tasks = configured();
        tasks.leave();
        tasks.dialled();
        if connects {
            tasks.connected();
            tasks.next_command();
        }
        lose(&mut tasks, false);

        let why = "lost; its configuration.xml still holds our counters";
        assert_eq!(*tasks.result(), Progress::Failed(why.into()));
        assert_eq!(tasks.pending(), None);

        tasks.leave();
        assert_restores(tasks);
    }
}

#[test]
fn a_cancelled_task_is_not_tried_again() {
    let mut tasks = selected();
    connect(&mut tasks);
    tasks.change([]);
    lose(&mut tasks, true);
    assert_eq!(tasks.pending(), None);
    assert_eq!(*tasks.result(), Progress::Steady);
}
