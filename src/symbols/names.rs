//! Symbols' names as people read them.

use rustc_hash::FxHashMap;

use crate::model::text::clean;

const ANONYMOUS: &str = "(anonymous namespace)::";
/// What ends the name of a stub that leads to another file's function, as in `memcpy@plt`.
pub(crate) const PLT_SUFFIX: &str = "@plt";

/// Demangles a C++ or Rust name, and leaves any other as it is. Control characters are escaped.
pub fn demangle(symbol: &[u8]) -> String {
    /// A longer name could take long to expand, and would be cut anyway.
    const LONGEST: usize = 4096;
    // A version, as in `clock_gettime@@GLIBC_2.17`, is no part of the name.
    let symbol = &symbol[..memchr::memchr(b'@', symbol).unwrap_or(symbol.len())];
    let symbol = without_clone_suffix(symbol);
    let demangled = || {
        let text = str::from_utf8(symbol).ok()?;
        let mut name = Bounded(String::new());
        if let Ok(rust) = rustc_demangle::try_demangle(text) {
            _ = std::fmt::write(&mut name, format_args!("{rust:#}"));
        } else if text.starts_with("_Z") && text.len() <= LONGEST {
            let patched;
            let cpp = match cpp_demangle::Symbol::new(symbol) {
                Ok(cpp) => cpp,
                Err(_) => {
                    patched = with_scopes_as_casts(symbol);
                    cpp_demangle::Symbol::new(&patched[..]).ok()?
                }
            };
            if cpp
                .structured_demangle(&mut name, &Default::default())
                .is_err()
                && !name.is_full()
            {
                return None;
            }
        }
        Some(name.0).filter(|name| !name.is_empty())
    };
    demangled().map_or_else(|| clean(symbol), |name| clean(name.as_bytes()))
}

/// GCC mangles a member of a class template, such as `is_char<T>::value`, as `sr TYPE NAME`. The ABI does not allow
/// every type there, and `cpp_demangle` keeps to the ABI. A cast, `cv TYPE NAME`, has the same parts and allows any type.
/// The member then reads `(is_char<T>)(value)`, which is only ever inside a type, and never in the function's own name.
fn with_scopes_as_casts(symbol: &[u8]) -> Vec<u8> {
    let mut patched = symbol.to_vec();
    let mut at = 0;
    while let Some(rest) = symbol.get(at..) {
        let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        // Other numbers are those of a substitution (`S1_`), a parameter (`T1_`), an array (`A1_`) or a literal (`Lb1E`).
        let is_length = !matches!(symbol[..at].last(), Some(b'S' | b'T' | b'A'))
            && rest.get(digits) != Some(&b'E');
        at += match rest {
            [b's', b'r', b'S' | b'N' | b'1'..=b'9', ..] => {
                patched[at..at + 2].copy_from_slice(b"cv");
                2
            }
            // An identifier follows its length, and may itself hold `sr`.
            [b'1'..=b'9', ..] if is_length => {
                let length = str::from_utf8(&rest[..digits])
                    .ok()
                    .and_then(|text| text.parse::<u16>().ok());
                digits + usize::from(length.unwrap_or(0))
            }
            _ => digits.max(1),
        };
    }
    patched
}

/// A compiler splits and copies functions, and names the pieces as in `parse.cold` or `parse.constprop.0`.
/// They are all one function to the reader, and DWARF calls them so.
fn without_clone_suffix(symbol: &[u8]) -> &[u8] {
    const KINDS: [&[u8]; 7] = [
        b"cold",
        b"constprop",
        b"isra",
        b"llvm",
        b"localalias",
        b"lto_priv",
        b"part",
    ];
    let is_suffix = |dot: &usize| {
        let kind = symbol[dot + 1..].split(|byte| *byte == b'.').next();
        // Two dots stand for `::` in Rust's older symbols.
        *dot > 0 && symbol[dot - 1] != b'.' && kind.is_some_and(|kind| KINDS.contains(&kind))
    };
    let end = memchr::memchr_iter(b'.', symbol).find(is_suffix);
    &symbol[..end.unwrap_or(symbol.len())]
}

/// Stops a demangler once it has written more than is kept.
struct Bounded(String);

impl Bounded {
    fn is_full(&self) -> bool {
        self.0.len() > crate::model::text::MAX_TEXT
    }
}

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.is_full() {
            Err(std::fmt::Error)
        } else {
            Ok(())
        }
    }
}

/// A demangled name without its parameters, template arguments and return type.
pub fn short_name(name: &str) -> String {
    match name.strip_suffix(PLT_SUFFIX) {
        Some(function) => shortened(function) + PLT_SUFFIX,
        None => shortened(name),
    }
}

fn shortened(name: &str) -> String {
    let name = name.replace(ANONYMOUS, "").replace("[abi:cxx11]", "");
    // Rust's `<Type as Trait>::method` has what matters inside its brackets.
    if let Some((owner, method)) = name
        .strip_prefix('<')
        .and_then(|rest| rest.rsplit_once(">::"))
    {
        let owner = owner.split(" as ").next().unwrap_or(owner);
        return format!("{}::{}", without_brackets(owner), without_brackets(method));
    }

    let bare = without_brackets(&name).replace(" const::", "::");
    let bare = bare.trim_end_matches(" const").trim_end_matches("::");
    let before_operator = &bare[..bare.find("operator").unwrap_or(bare.len())];
    // Only a C++ name has a return type, and the space after that is the last one.
    let start = match before_operator.rfind(' ') {
        Some(space) if name.contains('(') && !bare.contains("<impl ") => space + 1,
        _ => 0,
    };
    if bare[start..].is_empty() {
        name
    } else {
        bare[start..].into()
    }
}

/// For demangled names with the same short name: the first few template arguments or parameters that set each apart.
pub(crate) fn differences(names: &[&str]) -> Vec<String> {
    const MOST: usize = 3;
    let names = Vec::from_iter(names.iter().map(|name| name.replace(ANONYMOUS, "")));
    let parts: Vec<Vec<_>> = names
        .iter()
        .map(|name| {
            name.split(['<', '>', '(', ')', ','])
                .map(str::trim)
                .collect()
        })
        .collect();
    let mut found = vec![Vec::new(); names.len()];
    for place in 0..parts.iter().map(Vec::len).max().unwrap_or(0) {
        let part = |nth: usize| parts[nth].get(place).copied().unwrap_or_default();
        // Names whose differences so far are equal are still tied. For each tie, this holds the part
        // of its first name, and whether any other name's part differs from that.
        let mut ties = FxHashMap::default();
        for (nth, so_far) in found.iter().enumerate() {
            let (first, differs) = ties.entry(so_far.clone()).or_insert((part(nth), false));
            *differs |= *first != part(nth);
        }
        for (nth, so_far) in found.iter_mut().enumerate() {
            if ties[so_far].1 && so_far.len() < MOST {
                so_far.push(part(nth));
            }
        }
    }
    found
        .iter()
        .map(|parts| parts.join(", ").trim_matches([',', ' ']).into())
        .collect()
}

/// Shortens the `<impl core::fmt::Debug for u32>` that starts `text` to `<impl Debug for u32>`.
/// Also returns its length in `text`.
fn short_impl(text: &str) -> (String, usize) {
    let mut short = String::new();
    let mut depth = 0;
    for (place, c) in text.char_indices() {
        match c {
            '<' => depth += 1,
            '>' if !short.ends_with('-') => depth -= 1,
            _ => {}
        }
        short.push(c);
        if let Some(path) = short.strip_suffix("::") {
            short.truncate(
                path.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_')
                    .len(),
            );
        }
        if depth == 0 {
            return (short, place + 1);
        }
    }
    (short, text.len())
}

/// Removes all that is in angle or round brackets, except for an operator's symbol and Rust's `<impl …>`.
fn without_brackets(name: &str) -> String {
    let mut kept = String::new();
    let mut depth = 0_usize;
    let mut rest = name.split(" [clone").next().unwrap_or(name);
    while let Some(c) = rest.chars().next() {
        let mut len = c.len_utf8();
        if depth == 0 && kept.ends_with("operator") && "(<>-".contains(c) {
            len = match c {
                '(' if rest.starts_with("()") => 2,
                _ => rest
                    .find(|c| !"<>=-*".contains(c))
                    .unwrap_or(rest.len())
                    .max(1),
            };
            kept.push_str(&rest[..len]);
        } else if depth == 0 && rest.starts_with("<impl ") {
            let short;
            (short, len) = short_impl(rest);
            kept += &short;
        } else if depth > 0 && rest.starts_with("->") {
            len = 2;
        } else if "<(".contains(c) {
            depth += 1;
        } else if ">)".contains(c) {
            depth = depth.saturating_sub(1);
        } else if depth == 0 {
            kept.push(c);
        }
        rest = &rest[len..];
    }
    // Rust's `Vec::<T>::push` is left with two separators in a row.
    kept.trim_end().replace("::::", "::")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpp_and_rust_names_are_demangled() {
        assert_eq!(
            demangle(b"_ZNK5armnn14Float32Decoder3GetEv"),
            "armnn::Float32Decoder::Get() const"
        );
        assert_eq!(
            demangle(b"_ZN4core3fmt5write17h0123456789abcdefE"),
            "core::fmt::write"
        );
        assert_eq!(demangle(b"f"), "f");
        assert_eq!(demangle(b"f.constprop.0.cold"), "f");
        assert_eq!(demangle(b"_Z1fv.part.0"), "f()");
        assert_eq!(demangle(b"main.partition"), "main.partition");
        assert_eq!(demangle(b"f@@GLIBC_2.17"), "f");
        assert_eq!(demangle(b"_Z1fv@GLIBCXX_3.4"), "f()");
        assert_eq!(demangle(b"_Z\x1b"), "_Z\\u{1b}");
    }

    #[test]
    fn gccs_form_of_a_templates_member_is_demangled() {
        let name = demangle(
            b"_ZSteqIcEN9__gnu_cxx11__enable_ifIXsrSt9__is_charIT_E7__valueEbE6__typeERKSt12basic_stringIS3_St11char_traitsIS3_ESaIS3_EESC_",
        );
        let string = "std::basic_string<char, std::char_traits<char>, std::allocator<char> > const";
        assert!(name.ends_with(&format!("({string}&, {string})")), "{name}");
        assert_eq!(short_name(&name), "std::operator==");

        let name = demangle(
            b"_ZSt14__copy_move_a1ILb1EPNSt10filesystem7__cxx114pathES2_EN9__gnu_cxx11__enable_ifIXsrSt23__is_random_access_iterIT0_NSt15iterator_traitsIS7_E17iterator_categoryEE7__valueESt15_Deque_iteratorIT1_RSD_PSD_EE6__typeES7_S7_SG_",
        );
        assert_eq!(short_name(&name), "std::__copy_move_a1");

        let name = demangle(b"_Z5isrSxIiEN2ns2ifIXsrSt2isIT_E5valueEE4typeES3_");
        assert!(name.ends_with(" isrSx<int>(int)"), "{name}");
    }

    #[test]
    fn namesakes_differ_by_an_argument_or_a_parameter() {
        assert_eq!(
            differences(&["a::I<float const, D>::get()", "a::I<float, E>::get()"]),
            ["float const", "float"]
        );
        assert_eq!(
            differences(&["f(int, char)", "f(int)", "f(int, long)"]),
            ["char", "", "long"]
        );
        assert_eq!(
            differences(&["f<A, X>()", "f<A, Y>()", "f<B, X>()"]),
            ["A, X", "A, Y", "B"]
        );
    }

    #[test]
    fn a_short_name_keeps_only_the_path() {
        for (long, short) in [
            (
                "a::Iter<float const, b<float> >::operator[](unsigned int)",
                "a::Iter::operator[]",
            ),
            ("void a::run<int>(int) const", "a::run"),
            ("a::B::operator()(int)", "a::B::operator()"),
            ("a::operator<<(a::B&, int)", "a::operator<<"),
            ("operator new(unsigned long)", "operator new"),
            ("<alloc::Vec<T> as core::Drop>::drop", "alloc::Vec::drop"),
            (
                "core::slice::<impl [T]>::sort",
                "core::slice::<impl [T]>::sort",
            ),
            (
                "core::tuple::<impl core::cmp::Ord for (U,T)>::cmp",
                "core::tuple::<impl Ord for (U,T)>::cmp",
            ),
            (
                "a::<impl b::From<c::D> for fn() -> u8>::from::{{closure}}",
                "a::<impl From<D> for fn() -> u8>::from::{{closure}}",
            ),
            ("a::drop<b::<impl C>::f, fn() -> u8>", "a::drop"),
            ("a::Vec::<u8>::push", "a::Vec::push"),
            ("load[abi:cxx11](int)", "load"),
            ("a::B::get(int) const@plt", "a::B::get@plt"),
            ("burn_a", "burn_a"),
        ] {
            assert_eq!(short_name(long), short);
        }
    }
}
