"""Runs the code blocks of a page of the manual, as a reader would type them."""

import re
import shlex
import subprocess
from functools import partial
from pathlib import Path

import phrasebox
from phrasebox.cli.main import app

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    text = (ROOT / f"docs/{page}.md").read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def lines(page):
    return "".join(blocks(page, "sh")).splitlines()


def shell(line):
    return subprocess.run(["bash", "-c", line], check=True, capture_output=True, text=True).stdout


def options_of(words):
    command = app
    while hasattr(command, "get_command"):
        command, words = command.get_command(None, words[0]), words[1:]
    return {name for parameter in command.params for name in parameter.opts}


class HowTo:
    """`settings` are added to each command that has such an option, to keep it quick."""

    def __init__(self, page, cli, monkeypatch, **settings):
        self.page, self.cli, self.monkeypatch = page, cli, monkeypatch
        self.settings = {"speed": "fast", "port": 0} | settings
        self.results = {}

    def run(self, before=lambda line: None):
        """Each line in turn, but for pip's, which scripts/check_install runs, and curl's, which need a live server."""
        for line in lines(self.page):
            before(line)
            program, first, *_ = shlex.split(line)
            if program == "export":
                name = first.partition("=")[0]
                self.monkeypatch.setenv(name, shell(f'{line}; printf %s "${name}"'))
            elif program not in ("pip", "curl"):
                self.results[line] = self._command(line)
        return self

    def result(self, part):
        """Of the one line that has this text."""
        (result,) = (result for line, result in self.results.items() if part in line)
        return result

    def python(self):
        """The variables after each block. A block may use those of the blocks before it."""
        self.monkeypatch.setattr(phrasebox, "load", partial(phrasebox.load, speed=self.settings["speed"]))
        variables, after = {}, []
        for block in blocks(self.page, "python"):
            exec(block, variables)
            after.append(dict(variables))
        return after

    def _command(self, line):
        command, _, file = line.partition(" > ")
        program, *words = shlex.split(command)
        assert program == "phrasebox"
        known = options_of(words)
        for name, value in self.settings.items():
            if (option := f"--{name.replace('_', '-')}") in known:
                words += [option, value]
        result = self.cli(*words)
        assert result.returncode == 0, f"{line}\n{result.stderr}"
        if file:
            Path(file).write_text(result.stdout)
        return result
