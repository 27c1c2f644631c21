// Loaded on use. `yaml` is CommonJS, so in the bundle only a static import of it has its named exports.
export { parseAllDocuments } from 'yaml'
