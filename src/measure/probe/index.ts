export { type Descriptor, loadDescriptor, SHIPPED } from './descriptor.ts'
export { type Launch, Rig } from './rig.ts'
