//! Words the server's refusal of a parameter in terms of the flag that gave it.

/// `message` with the flag in place of the parameter, if `command` has a flag of that name.
pub fn name_flag(message: String, command: &clap::Command) -> String {
    let reworded = || {
        let (before, rest) = message.split_once("bad query parameter ")?;
        let (parameter, why) = rest.split_once(": ")?;
        // A parameter that may repeat comes with its position.
        let flag = parameter.split('[').next()?.replace('_', "-");
        let has_flag = command.get_arguments().any(|argument| argument.get_long() == Some(flag.as_str()));
        has_flag.then(|| format!("{before}bad --{flag}: {why}"))
    };
    reworded().unwrap_or(message)
}
