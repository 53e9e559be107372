//! The settings that drivers ask about or set. None ever changes, so a value is accepted only if it makes no
//! difference.

pub const SERVER_VERSION: &str = "15.0";

pub struct Setting {
    pub name: &'static str,
    pub value: &'static str,
    /// Whether a client is told it when it logs in.
    pub is_reported: bool,
    accepted: Accepted,
}

enum Accepted {
    /// No answer depends on the setting.
    Anything,
    /// These besides its value, in lower case and with no space after a comma.
    Also(&'static [&'static str]),
}

const ON: Accepted = Accepted::Also(&["true", "yes", "1"]);
const NOTHING_ELSE: Accepted = Accepted::Also(&[]);
const UTC_NAMES: &[&str] = &["etc/utc", "gmt", "etc/gmt", "uct", "universal", "zulu", "0", "+00", "+00:00", "local"];

const fn reported(name: &'static str, value: &'static str, accepted: Accepted) -> Setting {
    Setting { name, value, is_reported: true, accepted }
}

const fn unreported(name: &'static str, value: &'static str, accepted: Accepted) -> Setting {
    Setting { name, value, is_reported: false, accepted }
}

pub const ALL: &[Setting] = &[
    reported("server_version", SERVER_VERSION, NOTHING_ELSE),
    reported("server_encoding", "UTF8", NOTHING_ELSE),
    // `SQL_ASCII` asks for the server's bytes as they are.
    reported("client_encoding", "UTF8", Accepted::Also(&["utf-8", "'utf-8'", "unicode", "sql_ascii"])),
    reported("DateStyle", "ISO, MDY", Accepted::Also(&["iso", "iso,mdy", "iso,ymd", "iso,dmy"])),
    reported("IntervalStyle", "postgres", NOTHING_ELSE),
    reported("TimeZone", "UTC", Accepted::Also(UTC_NAMES)),
    reported("integer_datetimes", "on", NOTHING_ELSE),
    reported("standard_conforming_strings", "on", ON),
    reported("default_transaction_read_only", "on", Accepted::Anything),
    reported("is_superuser", "off", NOTHING_ELSE),
    unreported("server_version_num", "150000", NOTHING_ELSE),
    unreported("application_name", "", Accepted::Anything),
    unreported("bytea_output", "hex", NOTHING_ELSE),
    unreported("client_min_messages", "notice", Accepted::Anything),
    // Any value above 0 asks for the shortest digits that read back exactly.
    unreported("extra_float_digits", "1", Accepted::Also(&["2", "3"])),
    unreported("search_path", "public", Accepted::Also(&["$user,public", "\"$user\",public", "pg_catalog,public"])),
    unreported("transaction_isolation", "read committed", Accepted::Also(&["read uncommitted"])),
    unreported("default_transaction_isolation", "read committed", Accepted::Also(&["read uncommitted"])),
    unreported("transaction_read_only", "on", Accepted::Anything),
    unreported("statement_timeout", "0", NOTHING_ELSE),
    unreported("lock_timeout", "0", Accepted::Anything),
    unreported("idle_in_transaction_session_timeout", "0", Accepted::Anything),
    unreported("jit", "off", Accepted::Anything),
    unreported("max_identifier_length", "63", NOTHING_ELSE),
];

impl Setting {
    pub fn named(name: &str) -> Option<&'static Self> {
        ALL.iter().find(|setting| setting.name.eq_ignore_ascii_case(name))
    }

    pub fn accepts(&self, value: &str) -> bool {
        let Accepted::Also(others) = self.accepted else { return true };
        value.eq_ignore_ascii_case(self.value) || others.contains(&&*value.to_lowercase().replace(", ", ","))
    }
}
