package com.example.shop;

import java.util.concurrent.Executor;
import org.springframework.boot.task.TaskExecutorBuilder;

public class Orders {
    // seam: order-executor
    public Executor executor(TaskExecutorBuilder builder) {
        return builder.customizers(new ThreadNames()).build();
    }
}
