//! The user's own keys: reading their names, putting them in the keymap, and finding clashes.

use crossterm::event::KeyCode;

use super::action::Action;
use super::keymap::{Key, Keymap, Place};
use super::screen::{Pane, Screen};
use crate::model::text;

/// Why a list of changes to the keys was refused.
#[derive(Debug, PartialEq, Eq)]
pub struct RebindError {
    /// The index of the change that is at fault.
    pub change: usize,
    /// What is wrong with that change. It may quote the change, so clean it before it is shown.
    pub why: String,
}

/// A key that asks for two actions in one place.
#[derive(Debug, PartialEq, Eq)]
struct Clash {
    key: Key,
    actions: [Action; 2],
    /// `None` is a prompt.
    pane: Option<Pane>,
}

impl Keymap {
    /// The default keymap, with new keys for some actions. Each change has an action's name, and the names of the keys
    /// that replace all of its default keys. Clashes are looked for at the end, so two actions can swap their keys.
    pub fn with_changes(changes: &[(String, Vec<String>)]) -> Result<Self, RebindError> {
        let mut keymap = Self::default();
        for (change, (name, keys)) in changes.iter().enumerate() {
            let rebound = keymap.rebind(name, keys);
            rebound.map_err(|why| RebindError { change, why })?;
        }

        let Some(clash) = keymap.find_clash() else {
            return Ok(keymap);
        };
        let names = clash.actions.map(Action::name);
        let is_involved = |(name, _): &(String, _)| names.contains(&name.as_str());
        let ([first, second], key) = (names, clash.key.name());
        let place = clash.pane.map_or("a prompt", Pane::title);
        Err(RebindError {
            change: changes.iter().rposition(is_involved).unwrap_or_default(),
            why: format!(
                "{key} would mean both {first} and {second} in {place}; give one of them another key"
            ),
        })
    }

    /// The name of each action that has a key, with its keys, in the order of the help.
    pub fn actions(&self) -> Vec<(&'static str, Vec<String>)> {
        let mut actions: Vec<(&str, Vec<String>)> = Vec::new();
        for (key, action) in self.bindings(|_| true).flat_map(|binding| &binding.keys) {
            match actions.iter_mut().find(|(name, _)| *name == action.name()) {
                Some((_, keys)) if keys.contains(&key.name()) => {}
                Some((_, keys)) => keys.push(key.name()),
                None => actions.push((action.name(), vec![key.name()])),
            }
        }
        actions
    }

    fn rebind(&mut self, name: &str, key_names: &[String]) -> Result<(), String> {
        let action = Action::named(name).filter(|action| self.key_for(*action).is_some());
        let Some(action) = action else {
            let tip = text::did_you_mean(name, self.actions().into_iter().map(|(name, _)| name));
            return Err(format!("no action is called {name}{tip}"));
        };
        let mut keys = Vec::new();
        for key_name in key_names {
            let key = parse_key(key_name)?;
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        let Some((main_key, other_keys)) = keys.split_first() else {
            return Err(format!("{name} needs at least one key"));
        };
        let is_typed = |key: &&Key| matches!(key, Key::Plain(KeyCode::Char(_)));

        for section in &mut self.sections {
            for binding in &mut section.bindings {
                let Some(first) = binding.keys.iter().position(|(_, bound)| *bound == action)
                else {
                    continue;
                };
                if let (Place::Prompt, Some(key)) = (section.place, keys.iter().find(is_typed)) {
                    return Err(format!(
                        "{name} works at a prompt, where {} could then no longer be typed",
                        key.name()
                    ));
                }
                // The footer shows a line's first two keys, so the main key takes the old key's place.
                binding.keys.retain(|(_, bound)| *bound != action);
                binding.keys.insert(first, (*main_key, action));
                let others = other_keys.iter().map(|key| (*key, action));
                binding.keys.extend(others);
            }
        }
        Ok(())
    }

    fn find_clash(&self) -> Option<Clash> {
        let panes = Screen::ALL.iter().flat_map(|screen| screen.panes());
        for pane in panes.copied().map(Some).chain([None]) {
            let bindings = self.bindings(|place| place.covers(pane));
            let keys = Vec::from_iter(bindings.flat_map(|binding| binding.keys.iter().copied()));
            for &(key, action) in &keys {
                let rival = keys.iter().find(|(k, a)| *k == key && *a != action);
                if let Some(&(_, rival)) = rival {
                    return Some(Clash {
                        key,
                        actions: [action, rival],
                        pane,
                    });
                }
            }
        }
        None
    }
}

/// Reads a key's name as the help writes it. A single character keeps its letter case, and a longer name may have any.
fn parse_key(name: &str) -> Result<Key, String> {
    if let Ok(character) = name.parse::<char>() {
        return Ok(Key::Plain(KeyCode::Char(character)));
    }

    let spelling = name.to_lowercase().replace('+', "-");
    let spelling = match spelling.as_str() {
        "escape" => "esc",
        "return" => "enter",
        "delete" => "del",
        "pageup" => "pgup",
        "pagedown" => "pgdn",
        other => other,
    };
    let found = named_keys().find(|key| key.name().eq_ignore_ascii_case(spelling));
    found.ok_or(format!(
        "\"{name}\" is not a key that can be used; expected one character, or a name such as Enter, F5 or Ctrl-R"
    ))
}

/// The keys that have names, and that every terminal can tell apart. A terminal sends Ctrl-I as Tab, Ctrl-M as Enter,
/// and a key with Alt as Esc and that key.
fn named_keys() -> impl Iterator<Item = Key> {
    use KeyCode as K;
    #[rustfmt::skip]
    let special = [
        K::Char(' '), K::Enter, K::Esc, K::Tab, K::BackTab, K::Backspace, K::Delete, K::Insert,
        K::Up, K::Down, K::Left, K::Right, K::Home, K::End, K::PageUp, K::PageDown,
    ];
    let plain = special.into_iter().chain((1..=12).map(K::F));
    let letters = ('a'..='z').filter(|letter| !"im".contains(*letter));
    plain.map(Key::Plain).chain(letters.map(Key::Ctrl))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_key_has_two_meanings_in_one_place() {
        assert_eq!(Keymap::default().find_clash(), None);
    }

    #[test]
    fn every_key_is_read_back_from_the_name_that_the_help_gives_it() {
        let keymap = Keymap::default();
        let bound = keymap.bindings(|_| true).flat_map(|binding| &binding.keys);
        for key in bound.map(|(key, _)| *key).chain(named_keys()) {
            assert_eq!(parse_key(&key.name()), Ok(key));
        }
    }
}
