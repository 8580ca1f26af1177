"""A workspace whose environments have keys, for the tests of `ctx secret`."""

from tests.support.workspaces import Folder

SECRET = "canary-Zq8"


class Keyed(Folder):
    """Has the group `g` and the job `j` in Dev and Prod. Key files are kept beside it."""

    def __init__(self, root, variables="s: {secret: true, required: false}"):
        super().__init__(root)
        self.write({"schemas/g.yaml": f"variables: {{{variables}}}\n", "schemas/jobs/j.yaml": "uses: [g]\n"})
        self.write({"environments/Dev.yaml": "", "environments/Prod.yaml": ""})
        self.public = {}
        for name in ("Dev", "Prod"):
            self.keygen(name, "--env", name)

    def keygen(self, name, *args):
        self.public[name] = self.ok("secret", "keygen", "-o", f"../{name}.key", *args).out.strip()

    def seal_to(self, environment, *names):
        self.write({f"environments/{environment}.yaml": f"seal_to: [{', '.join(map(self.public.get, names))}]\n"})

    def holding(self, *names):
        """Return the OS variables of someone who has these private keys."""
        return {"CTX_AGE_KEY": "".join(self.text(f"../{name}.key") for name in names)}

    def seal(self, name, text, *args, environment="Dev"):
        return self.ok("secret", "set", name, "--env", environment, *args, stdin=text)

    def opened(self, name, *args, key="Dev"):
        exported = self.ok("export", "--env", "Dev", "--format", "json", "--reveal", *args, env=self.holding(key))
        return exported.json[name]

    def refusal(self, *args, **options):
        """Run `ctx secret`, which must fail, change nothing and show no secret."""
        before = Folder(self.root.parent).tree()
        result = self.run("secret", *args, **options)
        assert result.status != 0
        assert (result.out, Folder(self.root.parent).tree()) == ("", before)
        assert SECRET not in result.err
        assert "AGE-SECRET-KEY" not in result.err
        return result.err
