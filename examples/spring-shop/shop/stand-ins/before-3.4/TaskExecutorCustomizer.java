package org.springframework.boot.task;

import org.springframework.scheduling.concurrent.ThreadPoolTaskExecutor;

/** A stand-in, only to compile against. */
public interface TaskExecutorCustomizer {
    void customize(ThreadPoolTaskExecutor executor);
}
