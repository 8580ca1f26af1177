description: Folders that every job shares
variables:
  root:
    type: path
    export: false
    default: {env: TALEND_CONTEXT_DIRECTORY, default: /var/talend}
  inbox:   {type: path, default: {template: "${root}/inbox"}}
  outbox:  {type: path, default: {template: "${root}/outbox"}}
  archive: {type: path, default: {template: "${root}/archive"}}
