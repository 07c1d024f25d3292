package org.springframework.scheduling.concurrent;

/** A stand-in, only to compile against. */
public interface ThreadPoolTaskExecutor extends java.util.concurrent.Executor {
    void setThreadNamePrefix(String prefix);
}
