import { fileStore } from '../../../src/core/session/file-store.ts'
import { memoryStore } from '../../../src/core/session/memory-store.ts'
import { storeContract } from './store-contract.ts'
import { scratch } from './store-samples.ts'

storeContract('the file store', () => fileStore(scratch()))
storeContract('the memory store', memoryStore)
