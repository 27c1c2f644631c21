declare module 'fs-native-extensions' {
  /** The part of the package that is used here. It ships no types. */
  export interface NativeFiles {
    listAttrsSync(fd: number): string[]
    getAttrSync(fd: number, name: string): Buffer | null
    setAttrSync(fd: number, name: string, value: Buffer): void
  }
  const native: NativeFiles
  export default native
}
