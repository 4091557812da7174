# `wasmark plugin push` uploads plugin.wasm under this name and version.
# A version never changes, so raise it before you push other code.
name: visitors
version: 0.1.0
