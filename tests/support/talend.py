"""Talend projects as Studio saves them. An environment is a list of `variable`s."""

from xml.sax.saxutils import quoteattr

XML = '<?xml version="1.0" encoding="UTF-8"?>\n'
NAMESPACES = (
    'xmi:version="2.0" xmlns:xmi="http://www.omg.org/XMI" xmlns:TalendProperties="http://www.talend.org/properties"'
    ' xmlns:talendfile="platform:/resource/org.talend.model/model/TalendFile.xsd"'
    ' xmlns:TalendMetadata="http://www.talend.org/metadata/connection/2010"'
)


def variable(name, value, type="String", group="", comment=""):
    attributes = _attributes(comment=comment, name=name, repositoryContextId=group, type=f"id_{type}", value=value)
    return f"    <contextParameter {attributes}/>\n"


def settings(**values):
    lines = "".join(
        f"    <elementParameter {_attributes(name=name, value=value)}/>\n" for name, value in values.items()
    )
    return f"  <parameters>\n{lines}  </parameters>\n"


def project(label, body=""):
    element = f'<TalendProperties:Project technicalLabel="{label}">{body}</TalendProperties:Project>'
    return {"talend.project": _document(element)}


def group(label, environments, default=None, folder="context", **about):
    content = _document(_contexts("talendfile:ContextType", environments))
    holder = f'ContextItem defaultContext="{default or next(iter(environments))}"'
    return _pair(folder, label, content, holder, **about)


def job(label, environments, default=None, body="", folder="process", **about):
    root = f'talendfile:ProcessType {NAMESPACES} defaultContext="{default or next(iter(environments))}"'
    content = f"{XML}<{root}>\n{_contexts('context', environments)}{body}</talendfile:ProcessType>\n"
    return _pair(folder, label, content, "ProcessItem", **about)


def connection(label, group, **attributes):
    element = f"<TalendMetadata:DatabaseConnection {_attributes(ContextMode='true', ContextId=group, **attributes)}/>"
    return _pair("metadata/connections", label, _document(element), "DatabaseConnectionItem")


def under(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


def save(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def _pair(folder, label, content, holder, id=None, version="0.1", deleted=False):
    """An item's id is its label unless said."""
    description = _document(
        f"  <TalendProperties:Property {_attributes(id=id or label, label=label, version=version)}/>\n"
        f'  <TalendProperties:ItemState deleted="{str(deleted).lower()}"/>\n'
        f"  <TalendProperties:{holder}/>\n"
    )
    return {f"{folder}/{label}_{version}.item": content, f"{folder}/{label}_{version}.properties": description}


def _contexts(tag, environments):
    return "".join(f'  <{tag} name="{name}">\n{"".join(lines)}  </{tag}>\n' for name, lines in environments.items())


def _document(body):
    return f"{XML}<xmi:XMI {NAMESPACES}>\n{body}</xmi:XMI>\n"


def _attributes(**values):
    return " ".join(f"{name}={quoteattr(value)}" for name, value in values.items())
