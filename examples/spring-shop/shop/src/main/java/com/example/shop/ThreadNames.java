package com.example.shop;

import org.springframework.boot.task.TaskExecutorCustomizer;
import org.springframework.scheduling.concurrent.ThreadPoolTaskExecutor;

// seam: thread-names
public class ThreadNames implements TaskExecutorCustomizer {
    @Override
    public void customize(ThreadPoolTaskExecutor executor) {
        executor.setThreadNamePrefix("orders-");
    }
}
