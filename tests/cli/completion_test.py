"""What bash offers for a half-typed command."""

import support
from cli.sandbox import SandboxTest

COMPLETE = """
COMP_WORDS=("$V" "$@") COMP_CWORD=$#
_verbfab "$V"
echo "${COMPREPLY[@]}"
"""


class CompletionTest(SandboxTest):
    def test_commands_options_actions_and_values_are_offered(self):
        script = (support.SOURCE / "share/completion.sh").read_text() + COMPLETE
        for words, offers in {
            ("doc",): "doctor",
            ("help", "stat"): "status",
            ("run", "--priv"): "--private",
            ("doctor", "--"): "--json --help",
            ("fault", ""): "add list clear",
            ("topo", "draw", "--format", ""): "svg dot",
            ("run", "--node", ""): "",
            ("run", "--", "true", "--priv"): "",
            ("nonsense", "--"): "",
        }.items():
            with self.subTest(words):
                result = self.shell(script, *words).check()
                self.assertEqual((result.stdout.strip(), result.stderr), (offers, ""))


if __name__ == "__main__":
    support.main()
