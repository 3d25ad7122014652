/** Runs jobs one at a time, in the order given. A job that fails rejects only its own promise. */
export class SerialQueue {
  private tail: Promise<void> = Promise.resolve();
  private unfinished = 0;

  get idle(): boolean {
    return this.unfinished === 0;
  }

  run<T>(job: () => T | Promise<T>): Promise<T> {
    const finished = (): void => {
      this.unfinished--;
    };
    this.unfinished++;
    const result = this.tail.then(job);
    this.tail = result.then(finished, finished);
    return result;
  }
}
